"""These SQLite tables are derived from the attempts. They can be thrown away and made again at any time."""

import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from reqmgr.model.attempt import Entry
from reqmgr.model.lumis import lumi_steps
from reqmgr.recovery.tally import UnfinishedJob, count_facts
from reqmgr.recovery.verdicts import Job, Verdict, is_suspect, jobs_in

EntriesByJob = Mapping[str, list[Entry]]

_TABLES = {
    "totals": "request TEXT PRIMARY KEY, attempts INTEGER, last_received REAL",
    "tallies": "task INTEGER, kind TEXT, fact BLOB, amount INTEGER, PRIMARY KEY (task, kind, fact)",
    "lumi_steps": """task INTEGER, verdict TEXT, run INTEGER, lumi INTEGER, change INTEGER,
        PRIMARY KEY (task, verdict, run, lumi)""",
    "unfinished_jobs": """task INTEGER, verdict TEXT, sample_group TEXT, job TEXT, part INTEGER, body BLOB,
        PRIMARY KEY (task, verdict, sample_group, job, part)""",
    # Each row has the first and last lumi that a successful job holds of one run. Spans are classed by their width,
    # so that a search knows how far before a lumi it has to start.
    "success_spans": """task INTEGER, width_class INTEGER, run INTEGER, first INTEGER, last INTEGER, job TEXT,
        PRIMARY KEY (task, width_class, run, first, last, job)""",
}
_STEPS_AT_ONCE = 50_000
_TABLES_OF_THE_FIRST_RELEASE = ("facts", "setbacks")
# A span's last lumi is at most this far after its first, in each class.
SPAN_WIDTHS = tuple(16**power for power in range(1, 15))

_encode = msgspec.json.Encoder().encode


class _NamedJob(NamedTuple):
    name: str
    part: int  # This tells apart the jobs that share a name.
    job: Job


def create_empty_tables(database: sqlite3.Connection) -> None:
    """Replace the derived tables with empty ones."""
    for table in (*_TABLES, *_TABLES_OF_THE_FIRST_RELEASE):
        database.execute(f"DROP TABLE IF EXISTS {table}")
    for table, columns in _TABLES.items():
        database.execute(f"CREATE TABLE {table} ({columns}) WITHOUT ROWID")


def update_tables(
    database: sqlite3.Connection, request: str, task_id: int, before: EntriesByJob, after: EntriesByJob
) -> None:
    """Take back what the jobs in `after` added when they had the entries in `before`, and add what they come to now."""
    if not after:
        return
    replaced = {name: before[name] for name in after if before.get(name)}
    old_jobs = _judge(replaced)
    new_jobs = _judge(after)
    _update_totals(database, request, replaced, after)
    _update_tallies(database, task_id, old_jobs, new_jobs)
    _update_lumi_steps(database, task_id, old_jobs, new_jobs)
    _update_unfinished_jobs(database, task_id, old_jobs, new_jobs)
    _add_success_spans(database, task_id, new_jobs)


def _judge(by_job: EntriesByJob) -> list[_NamedJob]:
    jobs = []
    for name, entries in by_job.items():
        for part, job in enumerate(jobs_in(entries)):
            jobs.append(_NamedJob(name, part, job))
    return jobs


def _update_totals(database: sqlite3.Connection, request: str, before: EntriesByJob, after: EntriesByJob) -> None:
    added = sum(map(len, after.values())) - sum(map(len, before.values()))
    last_received = max(entry.received for entries in after.values() for entry in entries)
    database.execute(
        """INSERT INTO totals VALUES (?, ?, ?) ON CONFLICT (request) DO UPDATE
        SET attempts = attempts + excluded.attempts, last_received = max(last_received, excluded.last_received)""",
        (request, added, last_received),
    )


def _update_tallies(database: sqlite3.Connection, task_id: int, old: list[_NamedJob], new: list[_NamedJob]) -> None:
    changes = count_facts(named.job for named in new)
    for fact, amount in count_facts(named.job for named in old).items():
        changes[fact] -= amount
    database.executemany(
        """INSERT INTO tallies VALUES (?, ?, ?, ?)
        ON CONFLICT (task, kind, fact) DO UPDATE SET amount = amount + excluded.amount""",
        [(task_id, type(fact).__name__, _encode(fact), change) for fact, change in changes.items() if change],
    )


def _update_lumi_steps(database: sqlite3.Connection, task_id: int, old: list[_NamedJob], new: list[_NamedJob]) -> None:
    changes: defaultdict[tuple[Verdict, int, int], int] = defaultdict(int)
    for sign, jobs in ((-1, old), (1, new)):
        for named in jobs:
            if work := named.job.work:
                verdict = named.job.verdict
                for run, lumi, step in lumi_steps(work.lumis):
                    changes[verdict, run, lumi] += sign * step
            if len(changes) > _STEPS_AT_ONCE:
                _add_lumi_steps(database, task_id, changes)
                changes.clear()
    _add_lumi_steps(database, task_id, changes)


def _add_lumi_steps(database: sqlite3.Connection, task_id: int, changes: dict[tuple[Verdict, int, int], int]) -> None:
    rows = [(task_id, verdict.value, run, lumi, change) for (verdict, run, lumi), change in changes.items() if change]
    database.executemany(
        """INSERT INTO lumi_steps VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (task, verdict, run, lumi) DO UPDATE SET change = change + excluded.change""",
        rows,
    )
    database.executemany(
        "DELETE FROM lumi_steps WHERE (task, verdict, run, lumi) = (?, ?, ?, ?) AND change = 0",
        [row[:-1] for row in rows],
    )


def _update_unfinished_jobs(
    database: sqlite3.Connection, task_id: int, old: list[_NamedJob], new: list[_NamedJob]
) -> None:
    database.executemany(
        "DELETE FROM unfinished_jobs WHERE (task, verdict, sample_group, job, part) = (?, ?, ?, ?, ?)",
        [(task_id, job.verdict, _sample_group(job), name, part) for name, part, job in old if job.cause],
    )
    database.executemany(
        "INSERT INTO unfinished_jobs VALUES (?, ?, ?, ?, ?, ?)",
        [
            (task_id, job.verdict, _sample_group(job), name, part, _encode(UnfinishedJob.of(job)))
            for name, part, job in new
            if job.cause
        ],
    )


def _add_success_spans(database: sqlite3.Connection, task_id: int, new: list[_NamedJob]) -> None:
    """No span is ever taken back. They only say which jobs are worth reading, so one too many does no harm."""
    rows = []
    for name, _, job in new:
        if job.cause or not job.work:
            continue
        for run, ranges in job.work.lumis.items():
            if ranges:
                first = min(ranges)[0]
                last = max(end for _, end in ranges)
                rows.append((task_id, bisect_left(SPAN_WIDTHS, last - first), int(run), first, last, name))
    database.executemany("INSERT OR IGNORE INTO success_spans VALUES (?, ?, ?, ?, ?, ?)", rows)


def _sample_group(job: Job) -> str:
    """Group jobs by cause. Suspect failures stand apart, since blame may yet change their cause."""
    return f"{job.cause} {is_suspect(job.last.record, job.cause)}"
