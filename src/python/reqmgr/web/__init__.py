"""This package is the HTTP side of the service: a CherryPy application, and the server that runs it."""
