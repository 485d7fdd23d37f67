"""This package has what the routes of every subject are made with."""
