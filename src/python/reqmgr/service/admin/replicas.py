"""How replicas find a writer that has moved: it leaves its address in the store."""

import socket

import orjson

from reqmgr.service.core.context import Service
from reqmgr.store.interface import Document

WRITER = "writer"
_KEY = "address"


def publish_writer(service: Service) -> None:
    settings = service.settings
    if not (settings.couch_url and settings.is_writer):
        return
    host = socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.host
    url = settings.direct_url or settings.url_at(host)
    stored = service.store.document(WRITER, _KEY)
    replaces = stored.version if stored else None
    service.store.put_document(Document(WRITER, _KEY, (replaces or 0) + 1, orjson.dumps(url)), replaces)


def published_writer(service: Service) -> str | None:
    stored = service.store.document(WRITER, _KEY)
    return orjson.loads(stored.body) if stored else None
