"""This module says where ACDC documents are kept.

A document's id starts with its collection's name, so that one request's documents can be read without the others.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
import orjson

from reqmgr.recovery import acdc
from reqmgr.service.core.context import Service

KIND = "acdc"
# Operators delete a request's documents once it is announced. The ledger still needs them, so they move here.
CLEANED_UP_KIND = "acdc-cleaned-up"
# Each collection has an empty document of this kind, whose version rises with every change to the collection.
CHANGES_KIND = "acdc-changes"

_decode = msgspec.json.Decoder(acdc.Document, strict=False).decode


def uploaded(service: Service, collection: str | None) -> Iterator[dict[str, Any]]:
    """Yield the documents of one collection as they came, or those of all collections."""
    prefix = "" if collection is None else f"{collection}:"
    for stored in service.store.documents(KIND, prefix):
        yield orjson.loads(stored.body)


def by_task(service: Service, collection: str) -> dict[str, list[acdc.Document]]:
    """Return a collection's documents by task, those that were cleaned up included."""
    found: dict[str, list[acdc.Document]] = {}
    seen: set[str] = set()  # One that was deleted and uploaded again is of both kinds.
    for kind in (KIND, CLEANED_UP_KIND):
        for stored in service.store.documents(kind, f"{collection}:"):
            if stored.key not in seen:
                seen.add(stored.key)
                document = _decode(stored.body)
                acdc.pack_lumis(document)
                found.setdefault(document.task, []).append(document)
    return found
