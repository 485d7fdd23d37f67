"""These modules follow the jobs of a request from their descriptions to their attempt records."""
