"""This package checks and normalises what callers send, with marshmallow schemas made from the parameters."""
