"""Renderings of a request. None of them is ever read back as the truth."""
