"""This package helps to run many requests at once: it reports, finds what needs a person, and applies policies."""
