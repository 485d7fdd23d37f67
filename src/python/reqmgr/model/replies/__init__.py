"""These are the shapes of the API's replies, which the server builds and the client returns.

At run time they are plain dicts.
"""
