"""This package runs the application on CherryPy's HTTP server, cheroot. No other package imports cheroot.

Every override of cheroot here mends a fault. Its docstring names the fault, and the test in test/web/server/ that fails
without it.
"""
