"""Where records are kept: one interface, on SQLite or CouchDB."""
