"""Attempts in a SQLite file of their own, so that a flood of them never delays a write to a request.

`attempts` holds the records. `facts` and `setbacks` are derived from them in the same transaction, and can be thrown
away and made again.
"""

import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from reqmgr.model.attempt import Entry
from reqmgr.model.problems import Problem, Unavailable
from reqmgr.recovery.tally import RULES, Fact, Tally, UnfinishedJob, facts_of, kind_of_setback
from reqmgr.recovery.verdicts import Job, Verdict, jobs_in
from reqmgr.store.attempts.interface import Different

_SCHEMA = """
PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-16000; PRAGMA wal_autocheckpoint=8000;
CREATE TABLE IF NOT EXISTS tasks (id INTEGER PRIMARY KEY, request TEXT, name TEXT, UNIQUE (request, name));
CREATE TABLE IF NOT EXISTS attempts (task INTEGER, job TEXT, entry BLOB);
CREATE INDEX IF NOT EXISTS attempts_by_job ON attempts (task, job);
CREATE TABLE IF NOT EXISTS facts (task INTEGER, fact BLOB, count INTEGER, PRIMARY KEY (task, fact)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS setbacks (
    task INTEGER, verdict TEXT, kind TEXT, job TEXT, part INTEGER, setback BLOB,
    PRIMARY KEY (task, verdict, kind, job, part)) WITHOUT ROWID;
"""
_TASK = "(SELECT id FROM tasks WHERE request = ? AND name = ?)"
_PAGE = 2000

_encode = msgspec.json.Encoder().encode
_entry = msgspec.json.Decoder(Entry).decode
_setback = msgspec.json.Decoder(UnfinishedJob).decode
_fact = msgspec.json.Decoder(Fact).decode

ByJob = dict[str, list[Entry]]


class SqliteAttempts:
    def __init__(self, path: Path | None) -> None:
        """With no path, in a temporary file that goes when it is closed."""
        self._lock = threading.RLock()
        self._db = sqlite3.connect(path or "", isolation_level=None, check_same_thread=False, timeout=30)
        self._db.executescript(_SCHEMA)
        if self._rows("PRAGMA user_version") != [(RULES,)]:
            self._derive_again()

    def add(self, request: str, entries: Sequence[Entry], dry_run: bool = False) -> int:
        if dry_run:
            return len(self.unseen(request, entries))
        with self._transaction():
            changes = [(task, *self._compare(request, task, sent)) for task, sent in _grouped(entries).items()]
            for task, before, new in changes:
                task_id = self._task_id(request, task)
                self._append(task_id, new)
                self._derive(task_id, before, {job: before[job] + entries for job, entries in new.items()})
        return sum(len(each) for _, _, new in changes for each in new.values())

    def unseen(self, request: str, entries: Sequence[Entry]) -> list[Entry]:
        """Those that `add` would keep."""
        new = (self._compare(request, task, sent)[1] for task, sent in _grouped(entries).items())
        return [entry for by_job in new for each in by_job.values() for entry in each]

    def absorb(self, request: str, entries: Sequence[Entry]) -> None:
        """As `add`, but of two records under one key the one that was received first stays."""
        with self._transaction():
            for task, sent in _grouped(entries).items():
                task_id, before, after = self._task_id(request, task), self._entries(request, task, sent), {}
                for job, arrived in sent.items():
                    by_age = sorted((*before[job], *arrived), key=lambda entry: (entry.received, _encode(entry)))
                    kept = {entry.key: entry for entry in reversed(by_age)}
                    if kept != {entry.key: entry for entry in before[job]}:
                        after[job] = list(kept.values())
                self._db.executemany("DELETE FROM attempts WHERE task = ? AND job = ?", [(task_id, j) for j in after])
                self._append(task_id, after)
                self._derive(task_id, before, after)

    def job(self, request: str, task: str, job: str) -> list[Job]:
        return jobs_in(self._entries(request, task, [job])[job])

    def jobs(self, request: str, task: str) -> Iterator[Job]:
        return (job for page in self._pages(request, task) for entries in page.values() for job in jobs_in(entries))

    def tallies(self, request: str) -> dict[str, Tally]:
        sql = "SELECT name, fact, count FROM tasks JOIN facts ON task = id WHERE request = ? AND count ORDER BY name"
        by_task = groupby(self._rows(sql, request), key=lambda row: row[0])
        return {task: Tally((_fact(fact), count) for _, fact, count in rows) for task, rows in by_task}

    def unfinished_jobs(self, request: str, task: str, verdict: str) -> Iterator[UnfinishedJob]:
        sql = f"""SELECT kind, job, part, setback FROM setbacks WHERE task = {_TASK} AND verdict = ?
            AND (kind, job, part) > (?, ?, ?) ORDER BY kind, job, part LIMIT {_PAGE}"""
        after = ("", "", 0)
        while rows := self._rows(sql, request, task, verdict, *after):
            yield from [_setback(row[-1]) for row in rows]
            after = rows[-1][:-1]

    def samples(self, request: str, task: str, each: int) -> list[Job]:
        sql = f"SELECT kind, job FROM setbacks WHERE task = {_TASK} AND verdict = ? AND kind > ? ORDER BY 1, 2 LIMIT ?"
        names: list[str] = []
        for verdict in (Verdict.FAILED, Verdict.RETRYING):
            kind = ""
            while rows := self._rows(sql, request, task, verdict, kind, each):
                kind = rows[0][0]
                names += (job for its_kind, job in rows if its_kind == kind)
        found = self._entries(request, task, names)
        return [job for name in dict.fromkeys(names) for job in jobs_in(found[name]) if job.cause]

    def everything(self) -> Iterator[tuple[str, Entry]]:
        for request, task in self._rows("SELECT request, name FROM tasks ORDER BY 1, 2"):
            for page in self._pages(request, task):
                yield from ((request, entry) for entries in page.values() for entry in entries)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._db.execute(sql, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._lock, self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.OperationalError as error:
            raise Unavailable(Problem("", "unavailable", f"attempts cannot be stored: {error}")) from None

    def _task_id(self, request: str, task: str) -> int:
        self._db.execute("INSERT OR IGNORE INTO tasks VALUES (NULL, ?, ?)", (request, task))
        return int(self._rows(f"SELECT {_TASK}", request, task)[0][0])

    def _entries(self, request: str, task: str, jobs: Iterable[str]) -> ByJob:
        sql = f"SELECT job, entry FROM attempts WHERE task = {_TASK} AND job IN (SELECT value FROM json_each(?))"
        found: ByJob = defaultdict(list)
        for job, entry in self._rows(sql, request, task, _encode(list(jobs)).decode()):
            found[job].append(_entry(entry))
        return found

    def _pages(self, request: str, task: str) -> Iterator[ByJob]:
        sql = f"SELECT DISTINCT job FROM attempts WHERE task = {_TASK} AND job > ? ORDER BY job LIMIT {_PAGE}"
        names = [""]
        while names := [job for (job,) in self._rows(sql, request, task, names[-1])]:
            found = self._entries(request, task, names)
            yield {name: found[name] for name in names}

    def _compare(self, request: str, task: str, sent: ByJob) -> tuple[ByJob, ByJob]:
        """The entries that these jobs have, and those of `sent` that are new."""
        before, new, different = self._entries(request, task, sent), defaultdict(list), []
        kept = {entry.key: entry for entries in before.values() for entry in entries}
        for job, entries in sent.items():
            for entry in entries:
                if (first := kept.get(entry.key)) is None:
                    kept[entry.key] = entry
                    new[job].append(entry)
                elif first.record != entry.record:
                    different.append(entry)
        if different:
            raise Different(different)
        return before, new

    def _append(self, task_id: int, by_job: ByJob) -> None:
        rows = ((task_id, job, _encode(entry)) for job, entries in by_job.items() for entry in entries)
        self._db.executemany("INSERT INTO attempts VALUES (?, ?, ?)", rows)

    def _derive(self, task_id: int, before: ByJob, after: ByJob) -> None:
        """Take back what the jobs in `after` added before, and add what they come to now."""
        old_facts, old_setbacks = _derived(task_id, {job: before[job] for job in after if before.get(job)})
        facts, setbacks = _derived(task_id, after)
        facts.subtract(old_facts)
        self._db.executemany(
            "INSERT INTO facts VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
            [(task_id, _encode(fact), count) for fact, count in facts.items() if count],
        )
        self._db.executemany(
            "DELETE FROM setbacks WHERE (task, verdict, kind, job, part) = (?, ?, ?, ?, ?)",
            [row[:-1] for row in old_setbacks],
        )
        self._db.executemany("INSERT INTO setbacks VALUES (?, ?, ?, ?, ?, ?)", setbacks)

    def _derive_again(self) -> None:
        with self._transaction():
            self._db.execute("DELETE FROM facts")
            self._db.execute("DELETE FROM setbacks")
            for task_id, request, task in self._rows("SELECT * FROM tasks"):
                for page in self._pages(request, task):
                    self._derive(task_id, {}, page)
            self._db.execute(f"PRAGMA user_version={RULES}")


def _grouped(entries: Iterable[Entry]) -> dict[str, ByJob]:
    by_task: dict[str, ByJob] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        by_task[entry.record.task][entry.record.job].append(entry)
    return by_task


def _derived(task_id: int, by_job: ByJob) -> tuple[Counter[Fact], list[tuple[Any, ...]]]:
    facts: list[Fact] = []
    setbacks = []
    for name, entries in by_job.items():
        for part, job in enumerate(jobs_in(entries)):
            facts += facts_of(job)
            if job.cause:
                setbacks.append(
                    (task_id, job.verdict, kind_of_setback(job), name, part, _encode(UnfinishedJob.of(job)))
                )
    return Counter(facts), setbacks
