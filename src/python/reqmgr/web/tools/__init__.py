"""These are the CherryPy tools that every call passes through.

`application.py` switches them on, in the order that they run.
"""
