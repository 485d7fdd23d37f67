"""These are the clients of the other services that this one calls.

They know the settings, and nothing of the use cases.
"""
