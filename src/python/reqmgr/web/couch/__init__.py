"""These are the routes under /couchdb, shaped like CouchDB's but served by the service layer.

Those that read one document take any query, since CouchDB's clients send options that make no difference here.
"""

from reqmgr.web.couch import acdc, configs, requests

ROUTES = [*acdc.routes, *configs.routes, *requests.routes]
