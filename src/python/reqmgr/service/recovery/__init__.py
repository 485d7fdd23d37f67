"""This package reads what became of a request's jobs, and resubmits the work that is missing."""
