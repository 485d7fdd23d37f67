"""Health checks, metrics and the description of the API."""
