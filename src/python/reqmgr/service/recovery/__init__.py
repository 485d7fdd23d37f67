"""Reading what became of a request's jobs, and resubmitting the work that is missing."""
