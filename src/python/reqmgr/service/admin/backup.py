"""This module lists everything in a store as the items of a backup."""

from collections import Counter
from collections.abc import Iterator

import orjson

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.service.admin.backup_file import Item
from reqmgr.service.admin.replicas import WRITER
from reqmgr.service.agents.attempts import export_attempts
from reqmgr.service.core.context import Service
from reqmgr.store.interface import ANY_PROCESS_KINDS, Query, Receipt

# Documents of these kinds describe running processes, and would mislead those that run after a restore.
_LEFT_OUT = {*ANY_PROCESS_KINDS, WRITER}


def expected_items(service: Service) -> int:
    """Return about how many items a backup will have. The attempts are not counted beforehand."""
    return service.store.size()


def backup_items(service: Service) -> Iterator[Item]:
    """Yield the store's contents. Renderings are left out, since the release that restores makes them afresh."""
    for stored in service.store.snapshot():
        if isinstance(stored, bytes):
            yield Item("request", orjson.Fragment(stored))
        elif isinstance(stored, Receipt):
            content = {"key": stored.key, "fingerprint": stored.fingerprint, "reply": stored.reply.decode()}
            yield Item("receipt", content)
        elif stored.kind not in _LEFT_OUT:
            document = {"kind": stored.kind, "key": stored.key, "version": stored.version, "body": stored.body.decode()}
            yield Item("document", document)
    yield from _attempt_items(service)


def _attempt_items(service: Service) -> Iterator[Item]:
    """Yield every attempt, and fail at the end if the store has listed fewer than it is known to hold."""
    expected = service.attempts.least_counts(service.store.find(Query()))
    listed: Counter[str] = Counter()
    for attempt in export_attempts(service):
        listed[attempt["request"]] += 1
        yield Item("attempt", attempt)
    for name, count in expected.items():
        if listed[name] < count:
            message = (
                f"the store listed {listed[name]} of the {count} attempts of {name}, as CouchDB does while a node that "
                "was down catches up; no backup was written, so try again shortly"
            )
            raise Unavailable(Problem("", "store-behind", message))
