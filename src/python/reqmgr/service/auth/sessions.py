"""Secrets that expire: a browser's session, and the pass with which a replica speaks to the writer.

The store keeps a hash of each under a key of its own, so any process may write them, and every process knows them.
"""

import threading
import time
from contextlib import suppress
from typing import Any

import orjson

from reqmgr.model.caller import Caller
from reqmgr.service.auth.tokens import Token, token_in_force
from reqmgr.service.core.admin_token import digest_of, name_in, new_secret
from reqmgr.service.core.context import Service
from reqmgr.store.interface import Conflict, Document

SESSION_LIFE_S = 24 * 3600
PASS_LIFE_S = 2 * 3600
MOST_SESSIONS = 200  # Of one token. One more ends the oldest.

_SESSION, _PASS = "session", "replica-pass"


def open_session(service: Service, token: Token) -> str:
    _sweep(service, _SESSION, token.name, keep=MOST_SESSIONS - 1)
    return _issue(service, _SESSION, token.name, SESSION_LIFE_S, token_sha256=token.digest)


def session_caller(service: Service, secret: str) -> Caller | None:
    """A session lasts only while the token that opened it does."""
    session = _unexpired(service, _SESSION, secret)
    token = token_in_force(service, session["name"], session["token_sha256"]) if session else None
    return token.caller if token else None


def close_session(service: Service, secret: str) -> None:
    if document := _find(service, _SESSION, secret):
        _delete(service, document)


class ReplicaPass:
    """Shows the writer that this process can write to their store, and so may say who a caller is."""

    def __init__(self, service: Service) -> None:
        self._service, self._lock = service, threading.Lock()
        self._secret, self._renew_at = "", 0.0

    def secret(self) -> str:
        with self._lock:
            if time.time() >= self._renew_at:
                _sweep(self._service, _PASS, "replica")
                self._secret = _issue(self._service, _PASS, "replica", PASS_LIFE_S)
                self._renew_at = time.time() + PASS_LIFE_S / 2
            return self._secret


def is_replica_pass(service: Service, secret: str) -> bool:
    return _unexpired(service, _PASS, secret) is not None


def _issue(service: Service, kind: str, name: str, life_s: int, **more: str) -> str:
    secret = new_secret(name)
    body = orjson.dumps({"name": name, "expires": time.time() + life_s, **more})
    service.store.put_document(Document(kind, f"{name}:{digest_of(secret)}", 1, body), None)
    return secret


def _find(service: Service, kind: str, secret: str) -> Document | None:
    name = name_in(secret)
    return service.store.document(kind, f"{name}:{digest_of(secret)}") if name else None


def _unexpired(service: Service, kind: str, secret: str) -> dict[str, Any] | None:
    document = _find(service, kind, secret)
    held: dict[str, Any] | None = orjson.loads(document.body) if document else None
    return held if held and time.time() < held["expires"] else None


def _sweep(service: Service, kind: str, name: str, keep: int | None = None) -> None:
    newest_first = sorted(service.store.documents(kind, f"{name}:"), key=_expiry, reverse=True)
    for place, document in enumerate(newest_first):
        if _expiry(document) <= time.time() or (keep is not None and place >= keep):
            _delete(service, document)


def _expiry(document: Document) -> float:
    return float(orjson.loads(document.body)["expires"])


def _delete(service: Service, document: Document) -> None:
    with suppress(Conflict):  # Someone else got there first.
        service.store.delete_document(document.kind, document.key, document.version)
