"""This module reaches WMCore's global work queue, through its CouchDB documents and its views for ReqMgr2.

The queue cuts a request into elements, which are documents in its database. Beside them is a document with the
request's name, whose attachment is the spec that agents read. A second database, the inbox, has one element for each
request, which says whether more input may still come.
"""

import base64
import hashlib
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import product
from typing import Any, NamedTuple

from reqmgr.service.external.wmcore_service import WMCoreService
from reqmgr.settings import Settings

_ELEMENT = "WMCore.WorkQueue.DataStructs.WorkQueueElement.WorkQueueElement"
_VIEWS = ("_design", "WorkQueue", "_view")
_OUR_NOTE = "reqmgr"  # This member of the spec's document says what we last put into the spec.
_PAGE = 500


class ElementStatus(StrEnum):
    """This says where an element stands."""

    AVAILABLE = "Available"
    NEGOTIATING = "Negotiating"  # An agent has asked for it.
    ACQUIRED = "Acquired"  # It is in an agent's local queue.
    RUNNING = "Running"  # The agent is making jobs of it.
    DONE = "Done"  # Its jobs have ended, whether or not they succeeded.
    FAILED = "Failed"  # The agent could not make jobs of it.
    CANCEL_REQUESTED = "CancelRequested"
    CANCELED = "Canceled"


WAITING = frozenset({ElementStatus.AVAILABLE, ElementStatus.NEGOTIATING, ElementStatus.ACQUIRED})
CANCELLABLE = WAITING | {ElementStatus.RUNNING}
ENDED = frozenset({ElementStatus.DONE, ElementStatus.FAILED, ElementStatus.CANCELED})


class QueuedRequest(NamedTuple):
    """This is what the queue has of one request."""

    statuses: frozenset[ElementStatus]  # These are the statuses that its elements have.
    is_open: bool  # More elements may come.


class QueueChanges(NamedTuple):
    """This says what has changed in the queue since it was last asked."""

    requests: set[str]
    has_deletions: bool  # A deleted element no longer says whose it was.


class WorkQueue:
    """This class reads and writes the global queue. One thread at a time may use it."""

    def __init__(self, url: str, settings: Settings) -> None:
        self._elements = WMCoreService("the workqueue", url, settings)
        self._inbox = WMCoreService("the workqueue's inbox", f"{url.rstrip('/')}_inbox", settings)
        self._cursors = {self._elements: "now", self._inbox: "now"}

    def changes(self) -> QueueChanges:
        """Return what has changed since the last call that succeeded. The first one only marks the place."""
        cursors = dict(self._cursors)
        requests = set()
        has_deletions = False
        for database in cursors:
            for row in _feed(database, cursors, with_documents=database is self._elements):
                element = (row.get("doc") or {}).get(_ELEMENT) or {}
                # A spec's document and an element of the inbox have the request's name as their id.
                requests.add(element.get("RequestName") or row["id"])
                has_deletions = has_deletions or row.get("deleted", False)
        self._cursors = cursors
        return QueueChanges(requests, has_deletions)

    def look_up(self, names: Sequence[str]) -> dict[str, QueuedRequest]:
        """Return what the queue has of each request, which may be nothing."""
        # The inbox is read first: a request that was closed by then cannot have gained elements since.
        open_rows = self._inbox.call("POST", *_VIEWS, "openRequests", body={"keys": list(names)})["rows"]
        open_requests = {row["key"] for row in open_rows}
        statuses: dict[str, set[ElementStatus]] = {name: set() for name in names}
        keys = list(product(names, ElementStatus))
        for row in self._elements.call("POST", *_VIEWS, "jobStatusByRequest", body={"keys": keys}, group="true")[
            "rows"
        ]:
            name, status = row["key"]
            statuses[name].add(ElementStatus(status))
        return {name: QueuedRequest(frozenset(found), name in open_requests) for name, found in statuses.items()}

    def reached_an_agent(self, name: str) -> bool:
        """Return whether any element of the request was ever given to an agent."""
        return any(row["value"].get("ChildQueueUrl") for row in self._element_rows(name, list(ElementStatus)))

    def set_in_elements(self, name: str, statuses: Collection[ElementStatus], values: Mapping[str, Any]) -> None:
        """Give these values to each of the request's elements that is in one of the statuses and lacks them.

        An element that somebody else writes at the same moment is left out. That write shows in `changes`.
        """
        rows = self._element_rows(name, statuses)
        ids = [row["id"] for row in rows if not _has_values(row["value"], values)]
        for start in range(0, len(ids), _PAGE):
            documents = _documents(self._elements, ids[start : start + _PAGE])
            _update(self._elements, [each for each in documents if each[_ELEMENT]["Status"] in statuses], values)

    def close_for_new_data(self, name: str) -> None:
        """Stop the queue from adding elements to the request."""
        _update(self._inbox, _documents(self._inbox, [name]), {"OpenForNewData": False})

    def spec_lacks(self, name: str, values: Mapping[str, Any]) -> dict[str, Any] | None:
        """Return the document of the queue's copy of the spec, unless there is none or we gave it these values."""
        document: dict[str, Any] | None = self._elements.call_allowing((404,), "GET", name)
        if document is None:
            return None
        # The queue saves the spec again whenever it adds elements, perhaps as it was before we replaced it.
        digest = document.get("_attachments", {}).get("spec", {}).get("digest")
        if document.get(_OUR_NOTE) == {"values": values, "digest": digest}:
            return None
        return document

    def replace_spec(self, document: dict[str, Any], spec: bytes, values: Mapping[str, Any]) -> None:
        """Replace the spec in a document that `spec_lacks` returned. A clash shows in `changes`."""
        md5 = hashlib.md5(spec, usedforsecurity=False).digest()
        # CouchDB does not compress this type, so its digest is that of these very bytes.
        attachment = {"content_type": "application/octet-stream", "data": base64.b64encode(spec).decode()}
        replacement = document | {
            "_attachments": document.get("_attachments", {}) | {"spec": attachment},
            _OUR_NOTE: {"values": values, "digest": f"md5-{base64.b64encode(md5).decode()}"},
        }
        self._elements.call_allowing((409,), "PUT", document["_id"], body=replacement)

    def _element_rows(self, name: str, statuses: Collection[ElementStatus]) -> list[dict[str, Any]]:
        body = {"keys": [[name, status] for status in statuses]}
        reply = self._elements.call("POST", *_VIEWS, "elementsDetailByWorkflowAndStatus", body=body, reduce="false")
        return list(reply["rows"])


def _feed(database: WMCoreService, cursors: dict[WMCoreService, str], with_documents: bool) -> Iterator[dict[str, Any]]:
    """Yield a database's changes after its cursor, and move the cursor past them."""
    options = {"limit": str(_PAGE), "include_docs": str(with_documents).lower()}
    while True:
        page = database.call("GET", "_changes", since=cursors[database], **options)
        yield from page["results"]
        cursors[database] = page["last_seq"]
        if len(page["results"]) < _PAGE:
            return


def _has_values(element: Mapping[str, Any], values: Mapping[str, Any]) -> bool:
    return all(element.get(key) == value for key, value in values.items())


def _documents(database: WMCoreService, ids: Sequence[str]) -> list[dict[str, Any]]:
    rows = database.call("POST", "_all_docs", body={"keys": ids}, include_docs="true")["rows"]
    return [row["doc"] for row in rows if row.get("doc")]


def _update(database: WMCoreService, documents: list[dict[str, Any]], values: Mapping[str, Any]) -> None:
    if not documents:
        return
    for document in documents:
        document[_ELEMENT].update(values)
        # The queue gives up on an agent that has not cancelled an element within a day or so of this time.
        document["updatetime"] = time.time()
    for result in database.call_allowing((), "POST", "_bulk_docs", body={"docs": documents}):
        if result.get("error") not in (None, "conflict"):
            raise database.outage(f"refused to store {result['id']}: {result.get('reason')}")
