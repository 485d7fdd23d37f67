"""Attempts in CouchDB, one document each, which any replica may write.

Views cannot judge a job from several documents. So each process copies the requests that it is asked about into a
temporary SQLite file, and follows the changes feed before every call.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import msgspec
import orjson

from reqmgr.model.attempt import Entry
from reqmgr.model.problems import Problem, Unavailable
from reqmgr.recovery.tally import Tally, UnfinishedJob
from reqmgr.recovery.verdicts import Job
from reqmgr.store.attempts.sqlite import SqliteAttempts
from reqmgr.store.couch.connection import Answer, Database
from reqmgr.store.interface import MAY_HAVE_WRITTEN

_PAGE = 1000
_LONGEST_BACKLOG = 50_000  # Past this many changes, copying afresh is quicker than catching up.
_WHOLE: dict[str, Any] = {"include_docs": "true", "conflicts": "true"}


@dataclass
class _Followed:
    """A request whose changes go into the copy. Its first, slow copying holds up no other request."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    is_whole: bool = False


class CouchAttempts:
    def __init__(self, url: str) -> None:
        self._database = Database(url, "_attempts")
        self._database.prepare()
        self._lock = threading.Lock()
        self._copy = SqliteAttempts(None)
        self._followed: dict[str, _Followed] = {}
        self._cursor = "now"

    def add(self, request: str, entries: Sequence[Entry], dry_run: bool = False) -> int:
        with self._turn(request) as copy:
            new = copy.unseen(request, entries)
            for start in range(0, 0 if dry_run else len(new), _PAGE):
                copy.absorb(request, self._write(request, new[start : start + _PAGE]))
        return len(new)

    def job(self, request: str, task: str, job: str) -> list[Job]:
        return self._current(request).job(request, task, job)

    def jobs(self, request: str, task: str) -> Iterator[Job]:
        return self._current(request).jobs(request, task)

    def tallies(self, request: str) -> dict[str, Tally]:
        return self._current(request).tallies(request)

    def unfinished_jobs(self, request: str, task: str, verdict: str) -> Iterator[UnfinishedJob]:
        return self._current(request).unfinished_jobs(request, task, verdict)

    def samples(self, request: str, task: str, each: int) -> list[Job]:
        return self._current(request).samples(request, task, each)

    def everything(self) -> Iterator[tuple[str, Entry]]:
        for documents in self._pages(""):
            for document in documents:
                yield document["request"], min(self._rivals(document), key=lambda entry: entry.received)

    def close(self) -> None:
        self._copy.close()

    def _current(self, request: str) -> SqliteAttempts:
        with self._turn(request) as copy:
            return copy

    @contextmanager
    def _turn(self, request: str) -> Iterator[SqliteAttempts]:
        with self._lock:
            while not self._follow_changes():
                pass
            copy, followed = self._copy, self._followed.setdefault(request, _Followed())
        with followed.lock:
            if not followed.is_whole:
                for documents in self._pages(f"{request}/"):
                    self._absorb(copy, documents)
                followed.is_whole = True
            yield copy

    def _follow_changes(self) -> bool:
        """Whether that was the last of them."""
        feed = _body(self._database.read("_changes", since=self._cursor, limit=_PAGE, **_WHOLE))
        if (feed.get("pending") or 0) > _LONGEST_BACKLOG:
            # Readers of the old copy can finish with it.
            self._copy, self._followed, self._cursor = SqliteAttempts(None), {}, "now"
            return False
        documents = (row.get("doc") or {} for row in feed["results"])
        self._absorb(self._copy, (document for document in documents if document.get("request") in self._followed))
        self._cursor = feed["last_seq"]
        return len(feed["results"]) < _PAGE

    def _pages(self, prefix: str) -> Iterator[list[dict[str, Any]]]:
        start, end = prefix, orjson.dumps(prefix + "\ufff0").decode()
        while True:
            query: dict[str, Any] = {"startkey": orjson.dumps(start).decode(), "endkey": end, "limit": _PAGE + 1}
            rows = _body(self._database.read("_all_docs", **query, **_WHOLE))["rows"]
            yield [row["doc"] for row in rows[:_PAGE] if "entry" in row["doc"]]
            if len(rows) <= _PAGE:
                return
            start = rows[-1]["id"]

    def _absorb(self, copy: SqliteAttempts, documents: Iterable[dict[str, Any]]) -> None:
        by_request: dict[str, list[Entry]] = defaultdict(list)
        for document in documents:
            by_request[document["request"]] += self._rivals(document)
        for request, entries in by_request.items():
            copy.absorb(request, entries)

    def _rivals(self, document: dict[str, Any]) -> list[Entry]:
        """A cluster can store two revisions of a document that two replicas create at once."""
        others = (_body(self._database.read(document["_id"], rev=rev)) for rev in document.get("_conflicts", ()))
        return [msgspec.json.decode(each["entry"], type=Entry) for each in (document, *others)]

    def _write(self, request: str, entries: Sequence[Entry]) -> list[Entry]:
        """Those that were stored."""
        # As text, because CouchDB does not give every number back as it was sent.
        documents = [
            {"_id": _id_of(request, entry), "request": request, "entry": msgspec.json.encode(entry).decode()}
            for entry in entries
        ]
        MAY_HAVE_WRITTEN.set(True)
        rows = _body(self._database.write("POST", "_bulk_docs", body={"docs": documents}))
        if errors := {row["error"] for row in rows if "rev" not in row} - {"conflict"}:
            raise Unavailable(Problem("", "store-failed", f"CouchDB refused an attempt: {', '.join(errors)}"))
        # A conflict means that another replica was first. The feed will bring its record.
        return [entry for entry, row in zip(entries, rows, strict=True) if "rev" in row]


def _id_of(request: str, entry: Entry) -> str:
    return "/".join((request, *(quote(str(part), safe="") for part in entry.key)))


def _body(answer: Answer) -> Any:
    if answer.body is None:
        raise Unavailable(Problem("", "store-failed", f"CouchDB answered {answer.status} for the attempts' database"))
    return answer.body
