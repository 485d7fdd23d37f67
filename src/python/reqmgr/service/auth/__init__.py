"""This package issues and checks tokens and sessions."""
