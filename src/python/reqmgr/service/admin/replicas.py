"""The writer leaves its address in the store, so that replicas find it after it has moved."""

import socket
from contextlib import suppress

import orjson

from reqmgr.model.problems import Unavailable
from reqmgr.service.core.context import Service
from reqmgr.store.interface import NOT_THE_WRITER, Document

__all__ = ["NOT_THE_WRITER", "WRITER", "is_replica", "publish_writer", "published_writer"]

WRITER = "writer"
_KEY = "address"


def is_replica(service: Service) -> bool:
    """Return whether another process is the writer, having asked the store if this one may have been displaced."""
    if service.is_writer:
        with suppress(Unavailable):  # The write itself will then meet the outage, and report it.
            service.store.check()
    return not service.is_writer


def publish_writer(service: Service) -> None:
    """Store this process's address, if it is the writer of a store that replicas can share."""
    settings = service.settings
    if not (settings.couch_url and service.is_writer):
        return
    listens_everywhere = settings.host in ("0.0.0.0", "::")
    host = socket.gethostname() if listens_everywhere else settings.host
    url = settings.direct_url or settings.url_at(host)
    replaces = service.store.document_version(WRITER, _KEY)
    service.store.put_document(Document(WRITER, _KEY, (replaces or 0) + 1, orjson.dumps(url)), replaces)


def published_writer(service: Service) -> str | None:
    """Return the address of the process that became the writer last, if any has left one."""
    stored = service.store.document(WRITER, _KEY)
    return orjson.loads(stored.body) if stored else None
