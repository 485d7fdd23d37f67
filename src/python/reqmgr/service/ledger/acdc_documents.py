"""This module says where ACDC documents are kept.

A document's id starts with its collection's name, so that one request's documents can be read without the others.
"""

from collections.abc import Iterator

import msgspec

from reqmgr.model.links import task_name
from reqmgr.recovery import acdc, allowance
from reqmgr.recovery.packed import Packed
from reqmgr.service.core.context import Service
from reqmgr.store.interface import Document

KIND = "acdc"
# Operators delete a request's documents once it is announced. The ledger still needs them, so they move here.
CLEANED_UP_KIND = "acdc-cleaned-up"
# Each collection has an empty document of this kind, whose version rises with every change to the collection.
CHANGES_KIND = "acdc-changes"


class _Fileset(msgspec.Struct):
    fileset_name: str


decode = msgspec.json.Decoder(acdc.Document, strict=False).decode
_decode_fileset = msgspec.json.Decoder(_Fileset).decode


def uploaded(service: Service, collection: str | None, kind: str = KIND) -> Iterator[Document]:
    """Yield the documents of one collection as they are stored, or those of all collections."""
    prefix = "" if collection is None else f"{collection}:"
    count = service.store.count_documents(kind, prefix)
    if not count:
        return
    allowance.borrow(allowance.DOCUMENT_KEY_BYTES * count)
    for stored in service.store.documents(kind, prefix):
        allowance.borrow(allowance.DECODED_BYTES_PER_BYTE * len(stored.body))
        yield stored


def by_task(service: Service, collection: str) -> dict[str, Packed[acdc.Document]]:
    """Return a collection's documents by task, those that were cleaned up included."""
    found: dict[str, Packed[acdc.Document]] = {}
    seen: set[str] = set()  # One that was deleted and uploaded again is of both kinds.
    size_bytes = 0
    for kind in (KIND, CLEANED_UP_KIND):
        for stored in uploaded(service, collection, kind):
            if stored.key in seen:
                continue
            seen.add(stored.key)
            task = task_name(_decode_fileset(stored.body).fileset_name)
            if task not in found:
                found[task] = Packed(decode)
                allowance.spend(allowance.TASK_BYTES)
            size_bytes += found[task].append(stored.body)
            allowance.borrow(size_bytes + allowance.DOCUMENT_KEY_BYTES * len(seen))
    allowance.spend(size_bytes)
    return found
