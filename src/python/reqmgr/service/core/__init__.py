"""This package has what every use case stands on: the service's members, its start, and the one way to write."""
