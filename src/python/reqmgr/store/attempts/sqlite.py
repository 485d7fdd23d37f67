"""Attempts are kept in a SQLite file of their own, so that a flood of them never delays a write to a request.

The tables of `derived.py` are brought up to date in the transaction that stores the attempts. All SQL here works on
SQLite 3.34, which AlmaLinux 9 has.
"""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec

from reqmgr.model.attempt import Entry
from reqmgr.model.lumis import Mask, Overlay
from reqmgr.model.portions import portions, sort_in_portions
from reqmgr.model.problems import Problem, Unavailable
from reqmgr.recovery import allowance
from reqmgr.recovery.facts import KINDS, Fact, JobWithVerdict
from reqmgr.recovery.tally import RULES, JobLumis, Tally, UnfinishedJob
from reqmgr.recovery.verdicts import Job, Verdict, jobs_in
from reqmgr.store.attempts import derived
from reqmgr.store.attempts.derived import EntriesByJob
from reqmgr.store.attempts.interface import LARGEST_JOB_MB, MOST_ATTEMPTS_OF_A_JOB, Different, JobTooLarge

_SCHEMA = """
PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-16000; PRAGMA wal_autocheckpoint=8000;
CREATE TABLE IF NOT EXISTS tasks (id INTEGER PRIMARY KEY, request TEXT, name TEXT, UNIQUE (request, name));
CREATE TABLE IF NOT EXISTS attempts (task INTEGER, job TEXT, entry BLOB);
CREATE INDEX IF NOT EXISTS attempts_by_job ON attempts (task, job);
"""
_COUNTS = "SELECT request, attempts FROM totals"
_TASK_ID = "(SELECT id FROM tasks WHERE request = ? AND name = ?)"
_FACTS = """FROM tasks JOIN tallies ON task = id
    WHERE request = ? AND kind IN (SELECT value FROM json_each(?)) AND amount != 0"""
_PAGE = 2000
_STEPS_AT_ONCE = 20_000
_PAGE_BYTES = 2**21  # A record may take megabytes, and ten times as many once it is decoded.

_encode = msgspec.json.Encoder().encode
_decode_entry = msgspec.json.Decoder(Entry).decode
_decode_unfinished_job = msgspec.json.Decoder(UnfinishedJob).decode
_FACT_DECODERS = {kind.__name__: msgspec.json.Decoder(kind) for kind in KINDS}


class _Portion(NamedTuple):
    """These are some jobs of one task in a batch, few enough to be judged together."""

    task: str
    sent: EntriesByJob
    stored: EntriesByJob


class SqliteAttempts:
    """This is the embedded store of attempts. `Attempts` says what its methods do."""

    def __init__(self, path: Path | None) -> None:
        """Open the store. With no path it lives in a temporary file, which goes when it is closed."""
        self._lock = threading.RLock()
        self._counter_lock = threading.RLock() if path else self._lock
        self._request_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        # Every list of requests asks for all the counts, so they are kept, and only those that change are read again.
        self._counts: dict[str, int] | None = None
        self._changed_requests: set[str] = set()
        try:
            self._db = sqlite3.connect(path or "", isolation_level=None, check_same_thread=False, timeout=30)
            self._db.executescript(_SCHEMA)
            # A write to a request checks its count of attempts, and must not wait while a large batch is stored.
            self._counter = sqlite3.connect(path, check_same_thread=False, timeout=30) if path else self._db
        except sqlite3.DatabaseError as error:
            raise Unavailable(Problem("", "store-failed", f"the store of attempts cannot be opened: {error}")) from None
        if self._value("PRAGMA user_version") != RULES:
            self._derive_again()

    def add(self, request: str, entries: Sequence[Entry], dry_run: bool = False, *, any_size: bool = False) -> int:
        """Store the entries that are new, and return how many those are."""
        if dry_run:
            return len(self.new_entries(request, entries, any_size=any_size))
        added = 0
        with self._lock_of(request), self._transaction():
            self._changed_requests.add(request)
            for task, sent, stored in self._portions(request, entries):
                new = _not_yet_stored(sent, stored, any_size)
                task_id = self._register_task(request, task)
                self._insert(task_id, new)
                after = {job: stored[job] + new[job] for job in new}
                derived.update_tables(self._db, request, task_id, stored, after)
                added += sum(map(len, new.values()))
        return added

    def new_entries(self, request: str, entries: Sequence[Entry], *, any_size: bool) -> list[Entry]:
        """Return the entries that `add` would store."""
        found = []
        for _, sent, stored in self._portions(request, entries):
            for of_one_job in _not_yet_stored(sent, stored, any_size).values():
                found.extend(of_one_job)
        return found

    def absorb(self, request: str, entries: Sequence[Entry]) -> None:
        """Store entries that another store has accepted. Of two under one key, the one received first stays."""
        with self._lock_of(request), self._transaction():
            self._changed_requests.add(request)
            for task, sent, stored in self._portions(request, entries):
                after = {}
                for job, arrived in sent.items():
                    earliest = _earliest_under_each_key([*stored[job], *arrived])
                    if earliest != _earliest_under_each_key(stored[job]):
                        after[job] = earliest
                task_id = self._register_task(request, task)
                replaced = [(task_id, job) for job in after if stored[job]]
                self._db.executemany("DELETE FROM attempts WHERE task = ? AND job = ?", replaced)
                self._insert(task_id, after)
                derived.update_tables(self._db, request, task_id, stored, after)

    def count(self, request: str) -> int:
        """Return how many attempts a request has."""
        with _reading(), self._counter_lock:
            rows = self._counter.execute("SELECT attempts FROM totals WHERE request = ?", (request,)).fetchall()
        return int(rows[0][0]) if rows else 0

    def counts(self, to_verify: Sequence[str] = ()) -> dict[str, int]:
        """Return the number of attempts of every request that has any. Every one is exact."""
        with self._lock:
            if self._counts is None:
                self._counts = dict(self._rows(_COUNTS))
            elif self._changed_requests:
                sql = f"{_COUNTS} WHERE request IN (SELECT value FROM json_each(?))"
                self._counts.update(self._rows(sql, _json_list(self._changed_requests)))
            self._changed_requests.clear()
            return dict(self._counts)

    def least_counts(self, requests: Sequence[str]) -> dict[str, int]:
        """Return how many attempts each of these requests has, leaving out those that have none."""
        counts = dict(self._rows(_COUNTS))  # A backup asks this, beside a server that writes.
        return {request: counts[request] for request in requests if request in counts}

    def last_received(self, request: str) -> float | None:
        """Return when the newest attempt of a request arrived."""
        received: float | None = self._value("SELECT last_received FROM totals WHERE request = ?", request)
        return received

    def job(self, request: str, task: str, job: str) -> list[Job]:
        """Return the job, or jobs, of this name."""
        return jobs_in(self._read_entries(request, task, [job])[job])

    def jobs(self, request: str, task: str) -> Iterator[Job]:
        """Yield a task's jobs in the order of their names as text."""
        for page in self._pages(request, task):
            for entries in page.values():
                yield from jobs_in(entries)

    def successes_near(self, request: str, task: str, lumis: Mask) -> Iterator[Job]:
        """Yield the successful jobs that hold any of these lumis, and perhaps a few that hold lumis on both sides."""
        spans = f"success_spans WHERE task = {_TASK_ID} AND width_class = ?"
        search = f"""WITH wanted (wanted_run, low, high) AS (
                SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]')
                FROM json_each(?))
            SELECT DISTINCT job FROM wanted CROSS JOIN {spans}
            AND run = wanted_run AND first BETWEEN low - ? AND high AND last >= low"""
        found: set[str] = set()
        for width_class, width in enumerate(derived.SPAN_WIDTHS):
            if not self._value(f"SELECT 1 FROM {spans} LIMIT 1", request, task, width_class):
                continue
            wanted = ((int(run), *each) for run, ranges in lumis.items() for each in ranges)
            while some := list(islice(wanted, _PAGE)):
                values = (_encode(some).decode(), request, task, width_class, width)
                with _reading(), self._lock, closing(self._db.execute(search, values)) as rows:
                    while page := rows.fetchmany(_PAGE):
                        found.update(job for (job,) in page)
                        allowance.check(allowance.PIECE_BYTES * len(found))  # The caller keeps the work of each.
        names = list(found)
        del found
        sort_in_portions(names)
        for jobs in self._read_in_pages(request, task, names):
            for entries in jobs.values():
                yield from (job for job in jobs_in(entries) if job.verdict is Verdict.SUCCEEDED)

    def tallies(self, request: str, kinds: Collection[type[Fact]] = KINDS) -> dict[str, Tally]:
        """Return the tally of each task that has facts of these kinds."""
        count = self._value(f"SELECT count(*) {_FACTS}", request, _json_list(kind.__name__ for kind in kinds))
        allowance.spend(allowance.FACT_BYTES * count)
        return self._read_tallies(request, kinds)

    def lumis(self, request: str) -> dict[str, dict[Verdict, JobLumis]]:
        """Return the lumis that the jobs of each task hold, for each verdict that some job has."""
        sql = "SELECT count(*) FROM tasks JOIN lumi_steps ON task = id WHERE request = ? GROUP BY task, verdict"
        steps = [count for (count,) in self._rows(sql, request)]
        # The sets may have all their edges in common, or none.
        in_sets_bytes = allowance.EDGE_IN_A_SET_BYTES * sum(steps)
        allowance.check(in_sets_bytes + allowance.EDGE_BYTES * max(steps, default=0))
        allowance.prepare_for(in_sets_bytes + allowance.EDGE_BYTES * sum(steps))
        edges: dict[int, int] = {}

        def steps_of(task: str, verdict: Verdict) -> Iterator[tuple[int, int, int]]:
            for page in self._lumi_steps(request, task, verdict):
                allowance.check(in_sets_bytes + allowance.EDGE_BYTES * len(edges))
                yield from page

        by_task: dict[str, dict[Verdict, JobLumis]] = {}
        with self._lock_of(request):  # No batch may get between the counts and the lumis.
            for task, tally in self._read_tallies(request, [JobWithVerdict]).items():
                by_task[task] = {}
                for verdict in Verdict:
                    with_lumis = tally[JobWithVerdict].get(JobWithVerdict(verdict, lists_lumis=True), 0)
                    without_lumis = tally[JobWithVerdict].get(JobWithVerdict(verdict, lists_lumis=False), 0)
                    if with_lumis or without_lumis:
                        overlay = Overlay.from_steps(steps_of(task, verdict), edges)
                        by_task[task][verdict] = JobLumis(overlay, with_lumis + without_lumis, without_lumis)
        allowance.spend(in_sets_bytes + allowance.EDGE_BYTES * len(edges))
        return by_task

    def unfinished_jobs(self, request: str, task: str, verdict: str) -> Iterator[UnfinishedJob]:
        """Yield the jobs that have failed, or those that are retrying."""
        sql = f"""SELECT sample_group, job, part, body FROM unfinished_jobs WHERE task = {_TASK_ID} AND verdict = ?
            AND (sample_group, job, part) > (?, ?, ?) ORDER BY sample_group, job, part LIMIT {_PAGE}"""
        last_key = ("", "", 0)
        while rows := self._first_rows(sql, request, task, verdict, *last_key):
            for *_, body in rows:
                yield _decode_unfinished_job(body)
            last_key = rows[-1][:-1]

    def unfinished_bytes(self, request: str, task: str, verdict: str) -> int:
        """Return the stored size of what `unfinished_jobs` yields."""
        sql = f"SELECT total(length(body)) FROM unfinished_jobs WHERE task = {_TASK_ID} AND verdict = ?"
        return int(self._value(sql, request, task, verdict))

    def samples(self, request: str, task: str, each: int) -> Iterator[Job]:
        """Yield up to `each` unfinished jobs for every verdict and cause."""
        sql = f"""SELECT sample_group, job FROM unfinished_jobs WHERE task = {_TASK_ID} AND verdict = ?
            AND sample_group > ? ORDER BY sample_group, job LIMIT ?"""
        names: list[str] = []
        for verdict in (Verdict.FAILED, Verdict.RETRYING):
            group = ""
            while rows := self._rows(sql, request, task, verdict, group, each):
                group, _ = rows[0]
                names.extend(job for its_group, job in rows if its_group == group)
        for page in self._read_in_pages(request, task, list(dict.fromkeys(names))):
            for entries in page.values():
                yield from (job for job in jobs_in(entries) if job.cause)

    def everything(self) -> Iterator[tuple[str, Entry]]:
        """Yield every entry, with the name of its request."""
        for request, task in self._rows("SELECT request, name FROM tasks ORDER BY request, name"):
            for page in self._pages(request, task):
                for entries in page.values():
                    for entry in entries:
                        yield request, entry

    def close(self) -> None:
        """Close the file."""
        with self._lock, self._counter_lock:
            self._counter.close()
            self._db.close()

    def _lock_of(self, request: str) -> threading.Lock:
        """Return the lock that keeps a request's attempts as they are, while those of others are read and written."""
        with self._lock:
            return self._request_locks.setdefault(request, threading.Lock())

    def _read_tallies(self, request: str, kinds: Collection[type[Fact]]) -> dict[str, Tally]:
        names = _json_list(kind.__name__ for kind in kinds)
        amounts: defaultdict[str, list[tuple[Fact, int]]] = defaultdict(list)
        for task, kind, fact, amount in self._rows(f"SELECT name, kind, fact, amount {_FACTS}", request, names):
            amounts[task].append((_FACT_DECODERS[kind].decode(fact), amount))
        return {task: Tally(amounts[task]) for task in sorted(amounts)}

    def _lumi_steps(self, request: str, task: str, verdict: Verdict) -> Iterator[list[tuple[int, int, int]]]:
        """Yield the steps of a task's jobs with one verdict in rising order, a page at a time."""
        sql = f"""SELECT run, lumi, change FROM lumi_steps WHERE task = {_TASK_ID} AND verdict = ?
            AND (run, lumi) > (?, ?) ORDER BY run, lumi LIMIT {_STEPS_AT_ONCE}"""
        last_place = (-1, -1)
        while page := self._rows(sql, request, task, verdict, *last_place):
            yield page
            if len(page) < _STEPS_AT_ONCE:
                return
            last_place = page[-1][:2]

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        with _reading(), self._lock:
            return self._db.execute(sql, values).fetchall()

    def _first_rows(self, sql: str, *values: Any) -> list[Any]:
        """Return as many of a query's first rows as make a page. Their last column is the one that can be large."""
        with _reading(), self._lock, closing(self._db.execute(sql, values)) as rows:
            return next(portions(rows, lambda row: len(row[-1]), most_items=_PAGE, most_bytes=_PAGE_BYTES), [])

    def _value(self, sql: str, *values: Any) -> Any:
        """Return the one value that a query gives, or None if it gives no row."""
        rows = self._rows(sql, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._lock, self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.OperationalError as error:
            raise Unavailable(Problem("", "unavailable", f"attempts cannot be stored: {error}")) from None

    def _register_task(self, request: str, task: str) -> int:
        """Return the id of a task, and give it one if it has none."""
        self._db.execute("INSERT OR IGNORE INTO tasks VALUES (NULL, ?, ?)", (request, task))
        return int(self._value(f"SELECT {_TASK_ID}", request, task))

    def _read_entries(self, request: str, task: str, jobs: Iterable[str]) -> EntriesByJob:
        """Return the stored entries of each of these jobs, in the order given."""
        sql = f"SELECT job, entry FROM attempts WHERE task = {_TASK_ID} AND job IN (SELECT value FROM json_each(?))"
        found: dict[str, list[Entry]] = {job: [] for job in jobs}
        rows = self._rows(sql, request, task, _json_list(found))
        allowance.check(allowance.DECODED_BYTES_PER_BYTE * max((len(entry) for _, entry in rows), default=0))
        for job, entry in rows:
            found[job].append(_decode_entry(entry))
        return found

    def _read_in_pages(self, request: str, task: str, jobs: Sequence[str]) -> Iterator[EntriesByJob]:
        """Yield the stored entries of each of these jobs, in the order given, a page of jobs at a time."""
        sql = f"""SELECT job, sum(length(entry)) FROM attempts
            WHERE task = {_TASK_ID} AND job IN (SELECT value FROM json_each(?)) GROUP BY job"""
        for start in range(0, len(jobs), _PAGE):
            sizes = dict.fromkeys(jobs[start : start + _PAGE], 0)
            sizes.update(self._rows(sql, request, task, _json_list(sizes)))
            for names in portions(sizes, sizes.__getitem__, most_items=_PAGE, most_bytes=_PAGE_BYTES):
                stored = self._read_entries(request, task, filter(sizes.__getitem__, names))
                yield {name: stored.get(name, []) for name in names}

    def _portions(self, request: str, entries: Sequence[Entry]) -> Iterator[_Portion]:
        """Yield the jobs of a batch a page at a time, with the entries that they have already."""
        for task, sent in _by_task_and_job(entries).items():
            for stored in self._read_in_pages(request, task, list(sent)):
                yield _Portion(task, {job: sent[job] for job in stored}, stored)

    def _pages(self, request: str, task: str) -> Iterator[EntriesByJob]:
        """Yield all entries of a task, a page of jobs at a time."""
        sql = f"""SELECT job, sum(length(entry)) FROM attempts WHERE task = {_TASK_ID} AND job > ?
            GROUP BY job ORDER BY job LIMIT {_PAGE}"""
        last_name = ""
        while sizes := dict(self._rows(sql, request, task, last_name)):
            for names in portions(sizes, sizes.__getitem__, most_items=_PAGE, most_bytes=_PAGE_BYTES):
                yield self._read_entries(request, task, names)
                last_name = names[-1]

    def _insert(self, task_id: int, by_job: EntriesByJob) -> None:
        rows = ((task_id, job, _encode(entry)) for job, entries in by_job.items() for entry in entries)
        self._db.executemany("INSERT INTO attempts VALUES (?, ?, ?)", rows)

    def _derive_again(self) -> None:
        """Make the derived tables from the attempts. This is one transaction, so a crash only means starting over."""
        with self._transaction():
            derived.create_empty_tables(self._db)
            for task_id, request, task in self._rows("SELECT id, request, name FROM tasks"):
                for page in self._pages(request, task):
                    derived.update_tables(self._db, request, task_id, {}, page)
            self._db.execute(f"PRAGMA user_version={RULES}")


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise Unavailable(Problem("", "store-failed", f"attempts cannot be read: {error}")) from None


def _json_list(names: Iterable[str]) -> str:
    return _encode(list(names)).decode()


def _by_task_and_job(entries: Iterable[Entry]) -> dict[str, dict[str, list[Entry]]]:
    by_task: defaultdict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        by_task[entry.record.task][entry.record.job].append(entry)
    return by_task


def _not_yet_stored(sent: EntriesByJob, stored: EntriesByJob, any_size: bool) -> EntriesByJob:
    """Return the new entries among those sent, or raise `Different` or `JobTooLarge`."""
    new: defaultdict[str, list[Entry]] = defaultdict(list)
    different = []
    for job, entries in sent.items():
        known = {entry.key: entry for entry in stored[job]}
        for entry in entries:
            key = entry.key
            if key not in known:
                known[key] = entry
                new[job].append(entry)
            elif known[key].record != entry.record:
                different.append(entry)
        if len(known) > 1 and job in new and not any_size and _is_too_large(list(known.values())):
            raise JobTooLarge(new[job][-1])
    if different:
        raise Different(different)
    return new


def _is_too_large(job: list[Entry]) -> bool:
    return len(job) > MOST_ATTEMPTS_OF_A_JOB or len(_encode(job)) > LARGEST_JOB_MB * 2**20


def _earliest_under_each_key(entries: Sequence[Entry]) -> list[Entry]:
    """Keep the entry that was received first under each key. Their content settles a tie, so that replicas agree."""
    earliest = {}
    for entry in sorted(entries, key=lambda entry: (entry.received, _encode(entry))):
        if entry.key not in earliest:
            earliest[entry.key] = entry
    return list(earliest.values())
