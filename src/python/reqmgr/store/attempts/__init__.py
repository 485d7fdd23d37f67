"""This package keeps attempt records."""
