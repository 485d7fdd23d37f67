"""This package compiles a record into its spec, as a pure function, and checks the result."""
