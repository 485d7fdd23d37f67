"""The production store, on CouchDB."""
