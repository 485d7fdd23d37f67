"""This module serves the requests as the CouchDB database that ReqMgr2's clients also read directly."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from reqmgr.formats.couch_rows import Row, Selected, Selection, couch_revision, selected
from reqmgr.formats.document import CONFIG_DATABASE, WORKLOAD_DATABASE
from reqmgr.formats.request_views import VIEWS
from reqmgr.model.problems import NotFound, Problem, quoted, suggestion
from reqmgr.service.core.change_feed import PAGE_SIZE
from reqmgr.service.core.context import Service
from reqmgr.service.reading import queries
from reqmgr.store.interface import Query

_SPEC_STUB = {"spec": {"content_type": "application/octet-stream", "stub": True}}
_OWN_DATABASES = ("acdcserver", CONFIG_DATABASE, WORKLOAD_DATABASE)
_DATABASES_BESIDE_A_QUEUE = ("wmstats", "wmstats_logdb", "workloadsummary", "workqueue", "workqueue_inbox")


def database_names(service: Service) -> list[str]:
    """Return the databases under /couchdb.

    Beside a work queue, a proxy serves WMCore's own databases there too. They are listed, because WMCore's clients try
    to create a database that is not, and fail when it exists.
    """
    if service.settings.workqueue_url:
        return [*_OWN_DATABASES, *_DATABASES_BESIDE_A_QUEUE]
    return list(_OWN_DATABASES)


def database_info(service: Service) -> dict[str, Any]:
    """Return what CouchDB would say of the database as a whole."""
    return {
        "db_name": WORKLOAD_DATABASE,
        "doc_count": sum(service.store.count_by_status(Query()).values()),
        "update_seq": service.store.changes("now", 1)[1],
    }


def newest_rows(service: Service) -> list[Row]:
    """Return the `bydate` row of the request that was made last."""
    return list(_rows(service, "bydate", service.store.find(Query(descending=True, limit=1))))


def revisions(service: Service, names: Sequence[str]) -> dict[str, str]:
    """Return a CouchDB revision for each of these requests that exists."""
    return {each.name: couch_revision(each.revision, each.name.encode()) for each in service.store.summaries(names)}


def documents(service: Service, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and document of each of these requests that exists, with the members that CouchDB would add."""
    for start in range(0, len(names), PAGE_SIZE):
        page = names[start : start + PAGE_SIZE]
        known = revisions(service, page)
        for name, document in queries.documents(service, [name for name in page if name in known]):
            couch_members = orjson.dumps({"_rev": known[name], "_attachments": _SPEC_STUB})
            # The two JSON objects are joined as text, which saves parsing the document.
            yield name, couch_members.removesuffix(b"}") + b"," + document.removeprefix(b"{")


def id_rows(service: Service, selection: Selection) -> Iterator[Row]:
    """Yield the rows of `_all_docs` that the selection may ask for."""
    if selection.keys is None:
        names = service.store.find(Query())
    else:
        names = [key for key in selection.keys if isinstance(key, str)]
    for start in range(0, len(names), PAGE_SIZE):
        for name, revision in revisions(service, names[start : start + PAGE_SIZE]).items():
            yield Row(name, name, {"rev": revision})


def view_rows(service: Service, view: str, selection: Selection) -> Selected:
    """Return the rows of one of ReqMgr2's views that the selection asks for."""
    if view not in VIEWS:
        raise NotFound(Problem("", "not-found", f"there is no view {quoted(view)}{suggestion(view, VIEWS)}"))
    if selection.keys == []:
        return selected([], selection)
    names = service.store.find(Query(VIEWS[view].narrowing(selection)))
    return selected(_rows(service, view, names), selection)


def _rows(service: Service, view: str, names: Sequence[str]) -> Iterator[Row]:
    for _, document in service.store.request_documents(names):
        yield from VIEWS[view].rows(orjson.loads(document))


def changes_since(service: Service, since: str, limit: int | None) -> tuple[list[dict[str, Any]], str]:
    """Return a row for each request that was written after the cursor, and the cursor to go on from."""
    rows: dict[str, dict[str, Any]] = {}
    while limit is None or len(rows) < limit:
        page_size = PAGE_SIZE if limit is None else min(PAGE_SIZE, limit - len(rows))
        changes, cursor = service.store.changes(since, page_size)
        known = revisions(service, [change.name for change in changes])
        for change in changes:
            # The store has a cursor only for a page's end, so resuming from an earlier row repeats that page.
            sequence = cursor if change is changes[-1] else since
            rows.pop(change.name, None)  # A request that was written again moves to the end.
            rows[change.name] = _change_row(change.name, sequence, known.get(change.name))
        since = cursor
        if not changes:
            break
    return list(rows.values()), since


def _change_row(name: str, sequence: str, revision: str | None) -> dict[str, Any]:
    if revision is None:
        return {"seq": sequence, "id": name, "changes": [], "deleted": True}
    return {"seq": sequence, "id": name, "changes": [{"rev": revision}]}
