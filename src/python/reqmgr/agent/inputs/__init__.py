"""These modules find what a task has to run, and split it into the work of its jobs."""
