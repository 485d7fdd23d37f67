"""This is the store on CouchDB. Start with `head`; `writer` then has the path of a write, and `copy` that of a read."""
