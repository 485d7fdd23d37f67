"""The documents that are kept beside the requests: campaigns, configurations and other services' own."""
