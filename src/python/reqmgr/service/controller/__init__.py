"""Background work in the writing process: it compares what is with what should be, and mends the difference."""
