"""The pure function from a record to its spec, and the checks on what it gives."""
