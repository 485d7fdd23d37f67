"""This module keeps secrets that expire: a browser's session, and a replica's pass to speak to the writer.

The store keeps a hash of each under a key of its own, so any process may write them, and every process knows them.
"""

import threading
import time
from contextlib import suppress

import msgspec
from msgspec import Struct

from reqmgr.model.caller import Caller
from reqmgr.service.auth.tokens import Token, token_in_force
from reqmgr.service.core.admin_token import digest_of, name_in, new_secret
from reqmgr.service.core.context import Service
from reqmgr.store.interface import Conflict, Document

SESSION_LIFE_S = 24 * 3600
PASS_LIFE_S = 2 * 3600
MOST_SESSIONS = 200  # A token has at most this many, and one more ends the oldest.

_SESSION = "session"
_PASS = "replica-pass"
_LIFE_S = {_SESSION: SESSION_LIFE_S, _PASS: PASS_LIFE_S}


class _Stored(Struct, omit_defaults=True):
    """This is what the store keeps of a session or a pass."""

    name: str
    expires: float
    token_sha256: str = ""  # A session names the token that opened it.


def open_session(service: Service, token: Token) -> str:
    """Start a browser's session for the holder of a token, and return its secret."""
    _sweep(service, _SESSION, token.name, keep=MOST_SESSIONS - 1)
    return _issue(service, _SESSION, token.name, token.digest)


def session_caller(service: Service, secret: str) -> Caller | None:
    """Return whose session this is. A session lasts only while the token that opened it does."""
    session = _find_unexpired(service, _SESSION, secret)
    if session is None:
        return None
    token = token_in_force(service, session.name, session.token_sha256)
    return token.caller if token else None


def close_session(service: Service, secret: str) -> None:
    """End a session, if there is one with this secret."""
    if document := _find(service, _SESSION, secret):
        _delete(service, document)


class ReplicaPass:
    """A pass shows the writer that this process can write to their store, and so may say who a caller is."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._lock = threading.Lock()
        self._secret = ""
        self._issued = 0.0
        self._issued_uptime_s = 0.0

    def secret(self) -> str:
        """Return a pass that is less than half used up."""
        with self._lock:
            # The writer judges a pass that it has not seen yet by the wall clock, so a step forward ages the pass too.
            age_s = max(self._service.timers.uptime_s - self._issued_uptime_s, time.time() - self._issued)
            if age_s >= PASS_LIFE_S / 2:
                _sweep(self._service, _PASS, "replica")
                self._secret = _issue(self._service, _PASS, "replica")
                self._issued = time.time()
                self._issued_uptime_s = self._service.timers.uptime_s
            return self._secret


def is_replica_pass(service: Service, secret: str) -> bool:
    """Return whether a secret is a replica's pass that has not expired."""
    return _find_unexpired(service, _PASS, secret) is not None


def _issue(service: Service, kind: str, name: str, token_digest: str = "") -> str:
    secret = new_secret(name)
    stored = _Stored(name, time.time() + _LIFE_S[kind], token_digest)
    document = Document(kind, f"{name}:{digest_of(secret)}", 1, msgspec.json.encode(stored))
    service.store.put_document(document, None)
    _seconds_left(service, document)  # This starts its timer.
    return secret


def _find(service: Service, kind: str, secret: str) -> Document | None:
    name = name_in(secret)
    return service.store.document(kind, f"{name}:{digest_of(secret)}") if name else None


def _find_unexpired(service: Service, kind: str, secret: str) -> _Stored | None:
    document = _find(service, kind, secret)
    if document is None or _seconds_left(service, document) <= 0:
        return None
    return _parse(document)


def _sweep(service: Service, kind: str, name: str, keep: int | None = None) -> None:
    """Delete a holder's secrets that have expired, and all but the newest `keep`."""
    documents = service.store.documents(kind, f"{name}:")
    newest_first = sorted(documents, key=lambda document: _seconds_left(service, document), reverse=True)
    for place, document in enumerate(newest_first):
        if _seconds_left(service, document) <= 0 or (keep is not None and place >= keep):
            _delete(service, document)


def _parse(document: Document) -> _Stored:
    return msgspec.json.decode(document.body, type=_Stored)


def _seconds_left(service: Service, document: Document) -> float:
    return service.timers.seconds_left(document.kind, document.key, _parse(document).expires, _LIFE_S[document.kind])


def _delete(service: Service, document: Document) -> None:
    with suppress(Conflict):  # Someone else got there first.
        service.store.delete_document(document.kind, document.key, document.version)
