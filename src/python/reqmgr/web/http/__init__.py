"""The HTTP server: CherryPy's own, cheroot, fitted to long waits, silent peers and refused bodies."""
