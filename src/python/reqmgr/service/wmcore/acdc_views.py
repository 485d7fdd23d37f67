"""The ACDC database as WMCore reads it: uploaded documents, and failed attempts written out in the same form."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import orjson

from reqmgr.formats.couch_rows import Row, Selected, Selection, selected
from reqmgr.model.attempt import Work
from reqmgr.model.problems import NotFound, Problem, TooLarge, quoted, suggestion
from reqmgr.model.spec import HOUSEKEEPING, Spec, Task
from reqmgr.recovery.acdc import document_of
from reqmgr.recovery.work import lumi_count
from reqmgr.service.core.context import Service
from reqmgr.service.recovery import acdc
from reqmgr.service.recovery.missing import Losses

MOST_LUMIS, MOST_FILES_BY_LUMIS = 1_000_000, 10_000_000
_FROM_ATTEMPTS = ":attempts-"


class Listed(NamedTuple):
    """What views need of a document, which is itself made only when asked for."""

    id: str
    rev: str
    collection: str
    fileset: str
    files: int
    timestamp: float | None
    read: Callable[[], dict[str, Any] | None]


class View(NamedTuple):
    key: Callable[[Listed], Any]
    value: Callable[[Listed], Any] = lambda listed: {"_id": listed.id, "_rev": listed.rev}
    reduce: Callable[[list[Any]], int] | None = len


VIEWS = {
    "byCollectionName": View(lambda listed: listed.collection),
    "coll_fileset_docs": View(lambda listed: [listed.collection, listed.fileset]),
    "coll_fileset_count": View(lambda listed: [listed.collection, listed.fileset], lambda listed: listed.files, sum),
    "byTimestamp": View(lambda listed: listed.timestamp, reduce=None),
}


def view_named(name: str) -> View:
    if name not in VIEWS:
        raise NotFound(Problem("", "not-found", f"there is no view {quoted(name)}{suggestion(name, VIEWS)}"))
    return VIEWS[name]


class Listing:
    """The documents that one query can reach. Attempts are included only where it names its collections."""

    def __init__(self, service: Service, collections: Sequence[str] | None) -> None:
        self._listed: dict[str, Listed] = {}
        for collection in (None,) if collections is None else dict.fromkeys(collections):
            self._listed |= {each.id: each for each in _uploaded(service, collection)}
            if collection and (request := service.find(collection)):
                self._listed |= {each.id: each for each in _from_attempts(service, request.spec)}

    def rows(self, view: View, selection: Selection) -> Selected:
        rows = (Row(each.id, view.key(each), view.value(each)) for each in self._listed.values())
        return selected((row for row in rows if row.key is not None), selection)

    def documents(self, ids: Sequence[str]) -> dict[str, bytes]:
        return {key: orjson.dumps(self._listed[key].read()) for key in ids if key in self._listed}


def collections_in(view_name: str, selection: Selection) -> list[str] | None:
    """None where a query can reach any collection."""
    if view_name == "byTimestamp":
        return None
    if selection.keys is not None:
        return [name for name in map(_collection_of, selection.keys) if name]
    first = _collection_of(selection.start)
    return [first] if first and first == _collection_of(selection.end) else None


def _collection_of(key: Any) -> str | None:
    name = key[0] if isinstance(key, list) and key else key
    return name if isinstance(name, str) else None


def reduced(rows: Sequence[Row], reduce: Callable[[list[Any]], int], level: int | None) -> list[dict[str, Any]]:
    """Grouped by the first `level` parts of their keys, or with None by all."""

    def group_of(row: Row) -> Any:
        return None if level == 0 else row.key[:level] if isinstance(row.key, list) else row.key

    return [{"key": key, "value": reduce([row.value for row in group])} for key, group in groupby(rows, group_of)]


def document(service: Service, key: str) -> bytes:
    if _FROM_ATTEMPTS in key and (found := Listing(service, [key.partition(":")[0]]).documents([key])):
        return found[key]
    if stored := acdc.document(service, key):
        return orjson.dumps(stored)
    raise NotFound(Problem("", "not-found", f"there is no ACDC document {quoted(key)}"))


def _uploaded(service: Service, collection: str | None) -> Iterator[Listed]:
    for each in acdc.uploaded(service, collection):
        names = each["collection_name"], each["fileset_name"]
        read = partial(acdc.document, service, each["_id"])
        yield Listed(each["_id"], each["_rev"], *names, len(each["files"]), each.get("timestamp"), read)


def _from_attempts(service: Service, spec: Spec) -> Iterator[Listed]:
    losses = Losses(service)
    for task in (task for task in spec.tasks.values() if task.type not in HOUSEKEEPING):
        for work in losses.beyond_documents(spec, task):
            _check_listable(work, task)
            content = msgspec.json.encode((task.name, work.files, work.lumis, work.first_event))
            digest = hashlib.sha256(content).hexdigest()[:32]
            key, revision = f"{spec.name}{_FROM_ATTEMPTS}{digest}", f"1-{digest}"
            read = partial(_written_out, {"_id": key, "_rev": revision}, work, spec, task, digest)
            yield Listed(key, revision, spec.name, task.path, len(work.files) or 1, None, read)


def _check_listable(work: Work, task: Task) -> None:
    """A document lists a job's lumis one by one, under each of its files."""
    lumis = lumi_count(work.lumis)
    if lumis > MOST_LUMIS or len(work.files) * lumis > MOST_FILES_BY_LUMIS:
        limits = f"{MOST_LUMIS} lumis, or {MOST_FILES_BY_LUMIS} files x lumis"
        raise TooLarge(Problem(task.name, "too-large", f"a failed job is past an ACDC document's limit of {limits}"))


def _written_out(identity: dict[str, str], work: Work, spec: Spec, task: Task, digest: str) -> dict[str, Any]:
    return identity | document_of(work, spec, task, digest)
