"""The requests as the CouchDB database that ReqMgr2's clients also read directly."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson

from reqmgr.formats.couch_rows import Row, Selected, Selection, couch_revision, selected
from reqmgr.formats.document import WORKLOAD_DATABASE
from reqmgr.formats.request_views import VIEWS
from reqmgr.model.problems import NotFound, Problem, quoted, suggestion
from reqmgr.service.core.change_feed import PAGE_SIZE
from reqmgr.service.core.context import Service
from reqmgr.service.reading import queries
from reqmgr.store.interface import Query

_SPEC_STUB = {"spec": {"content_type": "application/octet-stream", "stub": True}}


def database_info(service: Service) -> dict[str, Any]:
    return {
        "db_name": WORKLOAD_DATABASE,
        "doc_count": sum(service.store.count_by_status(Query()).values()),
        "update_seq": service.store.changes("now", 1)[1],
    }


def newest_rows(service: Service) -> list[Row]:
    """The `bydate` row of the request that was made last."""
    return list(_rows(service, "bydate", service.store.find(Query(descending=True, limit=1))))


def revisions(service: Service, names: Sequence[str]) -> dict[str, str]:
    return {each.name: couch_revision(each.revision, each.name.encode()) for each in service.store.summaries(names)}


def documents(service: Service, names: Sequence[str]) -> dict[str, bytes]:
    """Of those that exist, with CouchDB's own members."""
    known = revisions(service, names)
    return {
        name: orjson.dumps({"_rev": known[name], "_attachments": _SPEC_STUB})[:-1] + b"," + document[1:]
        for name, document in queries.documents(service, list(known))
    }


def id_rows(service: Service, selection: Selection) -> Iterator[Row]:
    """For `_all_docs`."""
    wanted = selection.keys
    names = service.store.find(Query()) if wanted is None else [key for key in wanted if isinstance(key, str)]
    for start in range(0, len(names), PAGE_SIZE):
        for name, revision in revisions(service, names[start : start + PAGE_SIZE]).items():
            yield Row(name, name, {"rev": revision})


def view_rows(service: Service, view: str, selection: Selection) -> Selected:
    if view not in VIEWS:
        raise NotFound(Problem("", "not-found", f"there is no view {quoted(view)}{suggestion(view, VIEWS)}"))
    names = [] if selection.keys == [] else service.store.find(Query(VIEWS[view].narrowing(selection)))
    return selected(_rows(service, view, names), selection)


def _rows(service: Service, view: str, names: Sequence[str]) -> Iterable[Row]:
    return (
        row for _, stored in service.store.request_documents(names) for row in VIEWS[view].rows(orjson.loads(stored))
    )


def changes_since(service: Service, since: str, limit: int | None) -> tuple[list[dict[str, Any]], str]:
    """A row for each request written after the cursor, and the cursor to go on from."""
    rows: dict[str, dict[str, Any]] = {}
    while limit is None or len(rows) < limit:
        changed, cursor = service.store.changes(since, min(PAGE_SIZE, limit - len(rows)) if limit else PAGE_SIZE)
        known = revisions(service, [change.name for change in changed])
        for change in changed:
            # The store has a cursor only for a page's end, so resuming from an earlier row repeats that page.
            row = {"seq": cursor if change is changed[-1] else since, "id": change.name}
            rows.pop(change.name, None)
            state = (
                {"changes": [{"rev": known[change.name]}]} if change.name in known else {"changes": [], "deleted": True}
            )
            rows[change.name] = row | state
        since = cursor
        if not changed:
            break
    return list(rows.values()), since
