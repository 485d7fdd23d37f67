"""Rows for tests of the stores themselves, which never look inside a record."""

import orjson

from reqmgr.formats.search import Summary
from reqmgr.store.interface import Row


def row(name, revision=1, status="new", priority=0, created=0.0, text="", record=None, **keys):
    summary = Summary(
        name, revision, 0, status, "ReReco", priority, created, created + revision, "ops", "", None, None, name, text
    )
    record = record or orjson.dumps({"record": name, "revision": revision})
    document = orjson.dumps({"document": name, "revision": revision})
    return Row(summary, record, document, {"name": [name], "status": [status], **keys}, revision - 1 or None)


def no_render(records):
    raise AssertionError("nothing was expected to be rendered again or merged here")


def as_writer(store, writer=True):
    """Return the store, having made it the writer unless told not to."""
    if writer:
        store.become_writer()
    return store
