"""The controller runs in the writing process. It compares what is with what should be, and mends the difference."""
