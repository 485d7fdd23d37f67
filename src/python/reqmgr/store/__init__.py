"""This package keeps records behind one interface, on SQLite or CouchDB."""
