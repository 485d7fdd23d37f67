"""This module fills a store from a backup.

Until all of it is in, the store carries a mark that keeps servers from using it.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from typing import Any, NamedTuple

import orjson

from reqmgr.formats.record_json import load_record
from reqmgr.model.problems import Clash, Invalid, Problem, Refusal, Unavailable
from reqmgr.model.record import Record
from reqmgr.service.admin.backup_file import Item
from reqmgr.service.agents.attempts import import_attempts
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import row_of
from reqmgr.store.interface import Document, Query, Receipt

_MARK = Document("restore", "unfinished", 1, b"{}")


def refuse_unfinished_restore(service: Service) -> None:
    """Raise `Unavailable` if a restore into this store is under way or was interrupted."""
    if _is_marked(service):
        message = "the store holds only a part of a backup: let `reqmgr restore` finish, or run it again"
        raise Unavailable(Problem("", "restore-unfinished", message))


def check_restorable(service: Service, items: Iterable[Item]) -> Counter[str]:
    """Read a whole backup, and count its items by kind. Nothing of it is stored.

    The store may hold only requests that an interrupted restore of this backup would have left.
    """
    counts: Counter[str] = Counter()
    unmatched = set(service.store.find(Query()))
    with _marked_if_empty(service):
        for line, item in enumerate(items, start=2):
            try:
                read = _KINDS[item.kind].read(item.content)
            except (KeyError, TypeError, ValueError, AttributeError):
                raise Invalid(Problem("", "invalid", f"line {line} of the backup is not of its format")) from None
            counts[item.kind] += 1
            if isinstance(read, Record) and read.name in unmatched and _is_stored(service, read):
                unmatched.remove(read.name)
    if unmatched:
        message = f"the store has requests that the backup lacks or has otherwise, such as {min(unmatched)}"
        raise Clash(Problem("", "not-empty", f"{message}; restore into a new data folder or database"))
    return counts


def restore(service: Service, items: Iterable[Item]) -> None:
    """Store a backup's items. After an interruption it can be run again."""
    _mark(service)
    for name, run in groupby(items, key=lambda item: item.kind):
        kind = _KINDS[name]
        contents = (kind.read(item.content) for item in run)
        while batch := list(islice(contents, kind.batch_size)):
            kind.save(service, batch)
    _unmark(service)


@contextmanager
def _marked_if_empty(service: Service) -> Iterator[None]:
    """Mark a new store while the backup is checked, so that a restore which is killed then leaves no empty service."""
    if service.store.size():
        yield
        return
    _mark(service)
    try:
        yield
    except Refusal:
        _unmark(service)
        raise


def _is_stored(service: Service, record: Record) -> bool:
    stored = service.store.record(record.name)
    return stored is not None and load_record(stored) == record


def _is_marked(service: Service) -> bool:
    return service.store.document_version(_MARK.kind, _MARK.key) is not None


def _mark(service: Service) -> None:
    if not service.is_writer:
        service.store.become_writer()
    if not _is_marked(service):
        service.store.put_document(_MARK, None)


def _unmark(service: Service) -> None:
    service.store.delete_document(_MARK.kind, _MARK.key, _MARK.version)


def _read_record(content: Any) -> Record:
    return load_record(orjson.dumps(content))


def _read_document(content: Any) -> Document:
    return Document(content["kind"], content["key"], content["version"], content["body"].encode())


def _read_receipt(content: Any) -> Receipt:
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
    new = [receipt for receipt in receipts if service.store.receipt(receipt.key) is None]
    service.store.commit([], *new)


class _Kind(NamedTuple):
    """This says how one kind of item is read and stored, and how many are held in memory at once."""

    read: Callable[[Any], Any]
    save: Callable[[Service, Any], None]
    batch_size: int


_KINDS = {
    "request": _Kind(_read_record, _save_records, 50),
    "document": _Kind(_read_document, _save_documents, 1),
    "receipt": _Kind(_read_receipt, _save_receipts, 20),
    "attempt": _Kind(dict, import_attempts, 1000),
}
