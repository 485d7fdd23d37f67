"""These are the use cases, which are the only callers of the store."""
