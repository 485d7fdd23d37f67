"""This package creates requests and changes them."""
