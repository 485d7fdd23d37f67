"""HTTP: the API, the CouchDB-shaped routes, identity and the pages."""
