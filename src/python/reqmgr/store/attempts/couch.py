"""In CouchDB each attempt is a document of its own, which any replica may write.

Views cannot judge a job from several documents. So each process copies the requests that it is asked about into a
temporary SQLite file, and follows the changes feed before every call. `couch_counts` shows when that copy is complete.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NotRequired, TypedDict
from urllib.parse import quote

import msgspec
import orjson

from reqmgr.model.attempt import Entry
from reqmgr.model.lumis import Mask
from reqmgr.model.portions import portions
from reqmgr.model.problems import Problem, Unavailable
from reqmgr.recovery.facts import KINDS, Fact
from reqmgr.recovery.tally import JobLumis, Tally, UnfinishedJob
from reqmgr.recovery.verdicts import Job, Verdict
from reqmgr.store.attempts.couch_counts import Count, read_counts
from reqmgr.store.attempts.sqlite import SqliteAttempts
from reqmgr.store.couch.connection import BEHIND, SPREAD_S, Answer, Database
from reqmgr.store.couch.documents import leaves_in_pages
from reqmgr.store.couch.pages import PAGE_BYTES, Pages
from reqmgr.store.interface import MAY_HAVE_WRITTEN

_PAGE = 1000
_COUNT_TRIES = 20
_LONGEST_BACKLOG = 50_000  # Past this many changes, copying afresh is quicker than catching up.
_WITH_DOCUMENTS: dict[str, Any] = {"include_docs": "true", "conflicts": "true"}


class _Document(TypedDict):
    _id: str
    _conflicts: NotRequired[list[str]]
    request: str
    entry: str  # This is JSON text, because CouchDB does not give every number back as it was sent.


@dataclass
class _FollowedRequest:
    """The changes of a followed request go into the copy. It has its own lock, since its first copying is slow."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    is_copied: bool = False
    count: Count = field(default_factory=Count)  # This is the stored count, as this process last saw it.


class CouchAttempts:
    """This is the store of attempts in CouchDB. `Attempts` says what its methods do."""

    def __init__(self, url: str) -> None:
        self._database = Database(url, "_attempts")
        self._database.prepare("attempts")
        self._lock = threading.Lock()
        self._copy = SqliteAttempts(None)
        self._followed: dict[str, _FollowedRequest] = {}
        self._cursor = "now"
        self._counting = threading.Lock()
        self._counts: dict[str, int] | None = None
        self._changed_requests: set[str] = set()  # These are not copied, and have new attempts since the last count.

    def add(self, request: str, entries: Sequence[Entry], dry_run: bool = False, *, any_size: bool = False) -> int:
        """Store the entries that are new, and return how many those are."""
        with self._lock_request(request) as (copy, followed):
            new = copy.new_entries(request, entries, any_size=any_size)
            if not dry_run:
                for portion in portions(new, _size_of, most_items=_PAGE, most_bytes=PAGE_BYTES // 2):
                    self._write(request, portion, copy, followed)
                self._store_count(request, copy, followed)
        return len(new)

    def least_counts(self, requests: Sequence[str]) -> dict[str, int]:
        """Return how many attempts each of these requests is known to have, without listing them."""
        known = {}
        for request, count in read_counts(self._database, requests):
            if count.at_most:
                known[request] = count.before + sum(map(len, self._read_by_id(count.sent)))
        return known

    def count(self, request: str) -> int:
        """Return how many attempts a request has."""
        return self._copy_with(request).count(request)

    def counts(self, to_verify: Sequence[str] = ()) -> dict[str, int]:
        """Return the number of attempts of every request that has any.

        A view gives them the first time. Since a view can be short, those of `to_verify` and those that the feed has
        shown to have changed are read by id.
        """
        with self._counting:
            with self._lock:
                self._follow_changes()
                changed = self._changed_requests
                self._changed_requests = set()
                known = self._counts
                self._counts = None  # If anything fails from here on, the next call starts again from the view.
            if known is None:
                view = self._database.read("_design", "attempts", "_view", "by_request", group="true", patient=True)
                known = {row["key"]: row["value"] for row in _body(view)["rows"]}
            for counts in (self.least_counts([*changed, *to_verify]), self._copy.counts()):
                for request, count in counts.items():
                    known[request] = max(count, known.get(request, 0))
            self._counts = known
            return dict(known)

    def last_received(self, request: str) -> float | None:
        """Return when the newest attempt of a request arrived."""
        return self._copy_with(request).last_received(request)

    def job(self, request: str, task: str, job: str) -> list[Job]:
        """Return the job, or jobs, of this name."""
        return self._copy_with(request).job(request, task, job)

    def jobs(self, request: str, task: str) -> Iterator[Job]:
        """Yield a task's jobs in the order of their names as text."""
        return self._copy_with(request).jobs(request, task)

    def successes_near(self, request: str, task: str, lumis: Mask) -> Iterator[Job]:
        """Yield the successful jobs that hold any of these lumis, and perhaps a few that hold lumis on both sides."""
        return self._copy_with(request).successes_near(request, task, lumis)

    def tallies(self, request: str, kinds: Collection[type[Fact]] = KINDS) -> dict[str, Tally]:
        """Return the tally of each task that has facts of these kinds."""
        return self._copy_with(request).tallies(request, kinds)

    def lumis(self, request: str) -> dict[str, dict[Verdict, JobLumis]]:
        """Return the lumis that the jobs of each task hold, for each verdict that some job has."""
        return self._copy_with(request).lumis(request)

    def unfinished_jobs(self, request: str, task: str, verdict: str) -> Iterator[UnfinishedJob]:
        """Yield the jobs that have failed, or those that are retrying."""
        return self._copy_with(request).unfinished_jobs(request, task, verdict)

    def unfinished_bytes(self, request: str, task: str, verdict: str) -> int:
        """Return the stored size of what `unfinished_jobs` yields."""
        return self._copy_with(request).unfinished_bytes(request, task, verdict)

    def samples(self, request: str, task: str, each: int) -> Iterator[Job]:
        """Yield up to `each` unfinished jobs for every verdict and cause."""
        return self._copy_with(request).samples(request, task, each)

    def everything(self) -> Iterator[tuple[str, Entry]]:
        """Yield every entry, with the name of its request."""
        for documents in self._pages(""):
            for document in documents:
                yield document["request"], min(self._entries_in(document), key=lambda entry: entry.received)

    def close(self) -> None:
        """Delete the copy."""
        self._copy.close()

    def _start_new_copy(self) -> None:
        """Forget what has been copied. Readers of the old copy can finish with it."""
        self._copy = SqliteAttempts(None)
        self._followed = {}
        self._cursor = "now"
        self._counts = None

    def _copy_with(self, request: str) -> SqliteAttempts:
        """Return the copy, with this request up to date in it."""
        with self._lock_request(request, check=True) as (copy, _):
            return copy

    @contextmanager
    def _lock_request(self, request: str, check: bool = False) -> Iterator[tuple[SqliteAttempts, _FollowedRequest]]:
        """Bring a request up to date in the copy, and keep this process's other calls for it waiting.

        A write need not `check` a request that is copied already: if the count has changed, storing it will fail.
        """
        with self._lock:
            self._follow_changes()
            copy = self._copy
            followed = self._followed.setdefault(request, _FollowedRequest())
        with followed.lock:
            if not followed.is_copied:
                self._copy_request(request, copy)
            if check or not followed.is_copied:
                self._complete(request, copy, followed)
            followed.is_copied = True
            yield copy, followed

    def _copy_request(self, request: str, copy: SqliteAttempts) -> None:
        for documents in self._pages(f"{request}/"):
            self._absorb(copy, documents)

    def _complete(self, request: str, copy: SqliteAttempts, followed: _FollowedRequest) -> None:
        """Copy whatever the listings have left out. Raise `Unavailable` if CouchDB still lists too little."""
        ((_, count),) = read_counts(self._database, [request])
        if copy.count(request) < count.at_most:
            expected = count.before
            for latest in self._read_by_id(count.sent):
                self._absorb(copy, [revision for revisions in latest for revision in revisions])
                expected += len(latest)
            deadline = time.monotonic() + SPREAD_S
            while copy.count(request) < expected:
                if time.monotonic() > deadline:
                    raise Unavailable(BEHIND)
                time.sleep(0.02)
                with self._lock:
                    self._follow_changes()
                if copy.count(request) < expected:
                    self._copy_request(request, copy)
        followed.count = count

    def _store_count(self, request: str, copy: SqliteAttempts, followed: _FollowedRequest) -> None:
        """Store the count by itself, if it did not go with the attempts because another replica had changed it."""
        for _ in range(_COUNT_TRIES):
            if copy.count(request) <= followed.count.at_most:
                return
            with self._lock:
                self._follow_changes()
            self._complete(request, copy, followed)
            self._write(request, [], copy, followed)
        raise Unavailable(Problem("", "busy", "other servers keep writing this request's attempts; send them again"))

    def _read_by_id(self, ids: Sequence[str]) -> Iterator[list[list[Any]]]:
        """Yield, in pages, the revisions of each of these attempts that exists, as a quorum of the nodes has them."""
        for page in leaves_in_pages(self._database, ids):
            yield [revisions for revisions in page.values() if revisions]

    def _read_page(self, listing: str, limit: int, most_bytes: int | None, **query: Any) -> Any:
        return _body(self._database.read(listing, limit=limit, most_bytes=most_bytes, **query, **_WITH_DOCUMENTS))

    def _follow_changes(self) -> None:
        """Read the changes feed to its end, and copy the attempts of the followed requests."""
        pages = Pages(_PAGE)
        while True:
            feed, limit = pages.read(partial(self._read_page, "_changes", since=self._cursor))
            if (feed.get("pending") or 0) > _LONGEST_BACKLOG:
                self._start_new_copy()
                continue
            documents = _attempt_documents(feed["results"])
            to_copy = [document for document in documents if document["request"] in self._followed]
            self._absorb(self._copy, to_copy)
            self._changed_requests |= {document["request"] for document in documents} - self._followed.keys()
            self._cursor = feed["last_seq"]
            if len(feed["results"]) < limit:
                return

    def _pages(self, prefix: str) -> Iterator[list[_Document]]:
        """Yield the documents whose ids start with a prefix, a page at a time."""
        pages = Pages(_PAGE)
        first_id = prefix
        end_key = orjson.dumps(prefix + "\ufff0").decode()
        while True:
            start_key = orjson.dumps(first_id).decode()
            page, limit = pages.read(partial(self._read_page, "_all_docs", startkey=start_key, endkey=end_key))
            rows = page["rows"]
            yield _attempt_documents(rows)
            if len(rows) < limit:
                return
            first_id = rows[-1]["id"] + " "  # No id has a space, or any character that sorts before one.

    def _absorb(self, copy: SqliteAttempts, documents: Iterable[_Document]) -> None:
        by_request: defaultdict[str, list[Entry]] = defaultdict(list)
        for document in documents:
            by_request[document["request"]].extend(self._entries_in(document))
        for request, entries in by_request.items():
            copy.absorb(request, entries)

    def _entries_in(self, document: _Document) -> list[Entry]:
        """Return the entry of each revision. A cluster keeps two if two replicas create one document at once."""
        revisions = [document]
        for revision in document.get("_conflicts", ()):
            revisions.append(_body(self._database.read(document["_id"], rev=revision)))
        return [msgspec.json.decode(revision["entry"], type=Entry) for revision in revisions]

    def _write(self, request: str, entries: Sequence[Entry], copy: SqliteAttempts, followed: _FollowedRequest) -> None:
        """Write the entries and the request's count to CouchDB in one call, and copy the entries that it stored."""
        documents = [
            _Document(_id=_document_id(request, entry), request=request, entry=msgspec.json.encode(entry).decode())
            for entry in entries
        ]
        # The feed may have brought some of these from another replica since they were found to be new.
        with self._lock:
            before = copy.count(request)
            sent = [_document_id(request, entry) for entry in copy.new_entries(request, entries, any_size=True)]
        count = Count(before, sent, followed.count.revision)
        MAY_HAVE_WRITTEN.set(True)
        answer = self._database.write("POST", "_bulk_docs", body={"docs": [*documents, count.document(request)]})
        *rows, count_row = _body(answer)
        # A conflict means that another replica was first. The changes feed will bring its record.
        errors = {row["error"] for row in (*rows, count_row) if "rev" not in row} - {"conflict"}
        if errors:
            raise Unavailable(Problem("", "store-failed", f"CouchDB refused an attempt: {', '.join(errors)}"))
        followed.count = count._replace(revision=count_row["rev"]) if "rev" in count_row else Count()
        copy.absorb(request, [entry for entry, row in zip(entries, rows, strict=True) if "rev" in row])


def _attempt_documents(rows: Iterable[dict[str, Any]]) -> list[_Document]:
    """Return the documents in CouchDB's rows, leaving out any that is not an attempt."""
    return [row["doc"] for row in rows if "entry" in (row.get("doc") or {})]


def _size_of(entry: Entry) -> int:
    return len(msgspec.json.encode(entry))


def _document_id(request: str, entry: Entry) -> str:
    return "/".join([request, *(quote(str(part), safe="") for part in entry.key)])


def _body(answer: Answer) -> Any:
    if answer.body is None:
        raise Unavailable(Problem("", "store-failed", f"CouchDB answered {answer.status} for the attempts' database"))
    return answer.body
