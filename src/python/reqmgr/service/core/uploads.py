"""This module stores an upload of many documents in several transactions, each too small to hold up other writes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from reqmgr.model.portions import portions
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.writes import Outcome, Write, transact

Sent = TypeVar("Sent")
Row = TypeVar("Row")

_MOST_DOCUMENTS = 250
_MOST_BYTES = 2**19


def store_each(
    service: Service,
    write: Write,
    documents: Sequence[Sent],
    size_of: Callable[[Sent], int],
    add_to_draft: Callable[[Draft, Sent], Row],
) -> list[Row]:
    """Store the documents in order, and return a row for each. As in CouchDB, an outage may leave a part stored."""

    def decide(portion: list[Sent]) -> Outcome:
        draft = Draft(service)
        return Outcome([add_to_draft(draft, sent) for sent in portion], draft=draft)

    rows: list[Row] = []
    for portion in portions(documents, size_of, most_items=_MOST_DOCUMENTS, most_bytes=_MOST_BYTES):
        part = write
        if rows and write.idempotency_key:
            part = replace(write, idempotency_key=f"{write.idempotency_key}\nfrom {len(rows)}")
        rows += transact(service, part, partial(decide, portion))["result"]
    return rows
