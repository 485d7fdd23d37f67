"""The routes under /couchdb, shaped like CouchDB's but served by the service layer."""
