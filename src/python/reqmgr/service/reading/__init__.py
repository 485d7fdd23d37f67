"""This package finds, lists, compares and follows requests."""
