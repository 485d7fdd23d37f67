"""Everything in a store as the items of a backup, and back again."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import orjson

from reqmgr.formats.record_json import load_record
from reqmgr.model.problems import Clash, Invalid, Problem
from reqmgr.model.record import Record
from reqmgr.service.admin.backup_file import Item
from reqmgr.service.admin.replicas import WRITER
from reqmgr.service.agents.attempts import export_attempts, import_attempts
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import row_of
from reqmgr.store.interface import ANY_PROCESS_KINDS, Document, Query, Receipt

_OF_RUNNING_PROCESSES = {*ANY_PROCESS_KINDS, WRITER}


def expected_items(service: Service) -> int:
    """Without the attempts, which are not counted beforehand."""
    return service.store.size()


def backup_items(service: Service) -> Iterator[Item]:
    """Records and not their renderings, which the release that restores them makes afresh."""
    for stored in service.store.snapshot():
        if isinstance(stored, bytes):
            yield "request", orjson.Fragment(stored)
        elif isinstance(stored, Receipt):
            yield "receipt", {"key": stored.key, "fingerprint": stored.fingerprint, "reply": stored.reply.decode()}
        elif stored.kind not in _OF_RUNNING_PROCESSES:
            content = {"kind": stored.kind, "key": stored.key, "version": stored.version, "body": stored.body.decode()}
            yield "document", content
    for attempt in export_attempts(service):
        yield "attempt", attempt


def check_restorable(service: Service, items: Iterable[Item]) -> Counter[str]:
    """Reads it all and writes nothing. The store may hold only what an interrupted restore of it would have left."""
    counts: Counter[str] = Counter()
    unmatched = set(service.store.find(Query()))
    for number, (kind, content) in enumerate(items, start=2):
        try:
            thing = _KINDS[kind][0](content)
        except (KeyError, TypeError, ValueError, AttributeError):
            raise Invalid(Problem("", "invalid", f"line {number} of the backup is not of its format")) from None
        counts[kind] += 1
        if isinstance(thing, Record) and thing.name in unmatched and service.load(thing.name).record == thing:
            unmatched.remove(thing.name)
    if unmatched:
        message = f"the store has requests that the backup lacks or has otherwise, such as {min(unmatched)}"
        raise Clash(Problem("", "not-empty", f"{message}; restore into a new data folder or database"))
    return counts


def restore(service: Service, items: Iterable[Item]) -> None:
    """Safe to run again after an interruption."""
    for kind, run in groupby(items, itemgetter(0)):
        read, save, at_once = _KINDS[kind]
        things = (read(content) for _, content in run)
        while batch := list(islice(things, at_once)):
            save(service, batch)


def _record(content: Any) -> Record:
    return load_record(orjson.dumps(content))


def _document(content: Any) -> Document:
    return Document(content["kind"], content["key"], content["version"], content["body"].encode())


def _receipt(content: Any) -> Receipt:
    return Receipt(content["key"], content["fingerprint"], content["reply"].encode())


def _save_records(service: Service, records: Sequence[Record]) -> None:
    new = [record for record in records if service.store.revision(record.name) is None]
    service.store.commit([row_of(Request.of(record), None) for record in new])


def _save_documents(service: Service, documents: Sequence[Document]) -> None:
    for document in documents:
        stored = service.store.document(document.kind, document.key)
        if stored != document:
            service.store.put_document(document, stored.version if stored else None)


def _save_receipts(service: Service, receipts: Sequence[Receipt]) -> None:
    for receipt in receipts:
        if service.store.receipt(receipt.key) is None:
            service.store.commit([], receipt)


# How each kind of item is read, how it is saved, and how many are held at once.
_KINDS: dict[str, tuple[Callable[[Any], Any], Callable[[Service, Any], None], int]] = {
    "request": (_record, _save_records, 50),
    "document": (_document, _save_documents, 1),
    "receipt": (_receipt, _save_receipts, 1),
    "attempt": (dict, import_attempts, 1000),
}
