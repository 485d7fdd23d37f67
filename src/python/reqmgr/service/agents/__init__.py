"""Agents claim a request, hold a lease on it, and report their attempts."""
