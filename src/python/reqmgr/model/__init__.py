"""This package says what a request is: parameters, layers, statuses, problems and the compiled spec."""
