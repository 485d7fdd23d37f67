"""CouchDB design documents, shipped as reqmgr.couchapps."""
