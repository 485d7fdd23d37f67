"""This package is the production store, on CouchDB."""
