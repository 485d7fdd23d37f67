"""This package finds out who is calling, and from where."""
