"""This package keeps the documents beside the requests: campaigns, configurations and other services' own."""
