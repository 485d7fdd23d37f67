"""This module takes attempts in from agents, and hands them to and from backups."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypedDict

import msgspec

from reqmgr.model.attempt import Attempt, Entry
from reqmgr.model.problems import Clash, Problem, TooLarge, quoted
from reqmgr.model.spec import Spec
from reqmgr.schemas.attempts import read_attempts
from reqmgr.schemas.structs import MOST_PROBLEMS, read_as
from reqmgr.service.agents.leases import check_report
from reqmgr.service.core.context import Service
from reqmgr.store.attempts.interface import LARGEST_JOB_MB, MOST_ATTEMPTS_OF_A_JOB, Different, JobTooLarge


class BackupRow(TypedDict):
    """This is one attempt in a backup."""

    request: str
    entry: object  # This is an `Entry` as JSON.


def report(service: Service, name: str, body: bytes, lease: str | None = None, dry_run: bool = False) -> dict[str, int]:
    """Store a batch of attempts, all of it or none. Return how many were stored, and how many were known already."""
    request = service.load(name)
    records = read_attempts(body, request.spec)
    check_report(service, request, lease, {record.agent for record in records})
    entries = _make_entries(records, request.spec, received=time.time())
    try:
        stored = service.attempts.add(name, entries, dry_run)
    except Different as clash:
        positions = {id(entry): position for position, entry in enumerate(entries)}
        problems = [
            Problem(f"[{positions[id(entry)]}].attempt", "different", _describe_clash(entry.record))
            for entry in clash.entries[:MOST_PROBLEMS]
        ]
        raise Clash(*problems) from None
    except JobTooLarge as refused:
        record = refused.entry.record
        limits = f"{MOST_ATTEMPTS_OF_A_JOB:,} attempts, or {LARGEST_JOB_MB} MB of them"
        message = f"{record.task} job {quoted(record.job)} would be past the limit of {limits}"
        raise TooLarge(Problem(f"[{entries.index(refused.entry)}].job", "too-large", message)) from None
    return {"stored": stored, "repeated": len(entries) - stored}


def _make_entries(records: list[Attempt], spec: Spec, received: float) -> list[Entry]:
    """Note beside each record what its task is like now."""
    first_of_task: dict[str, Entry] = {}
    entries = []
    for record in records:
        if record.task not in first_of_task:
            task = spec.tasks[record.task]
            first_of_task[record.task] = Entry(
                record=record,
                received=received,
                has_output=bool(task.outputs),
                task_limit_mb=float(task.memory_limit_mb),
                task_cores=task.cores,
                task_time_per_event_s=task.time_per_event_s,
            )
        entries.append(msgspec.structs.replace(first_of_task[record.task], record=record))
    return entries


def _describe_clash(record: Attempt) -> str:
    key = f"attempt {record.attempt} of {record.task} job {quoted(record.job)} by {quoted(record.agent)}"
    return f"there is already a different record for {key}"


def export_attempts(service: Service) -> Iterator[BackupRow]:
    """Yield every attempt as a row of a backup."""
    for name, entry in service.attempts.everything():
        yield {"request": name, "entry": msgspec.to_builtins(entry)}


def import_attempts(service: Service, rows: Iterable[BackupRow]) -> None:
    """Store some rows of a backup. It is safe to do so twice."""
    by_request: defaultdict[str, list[Entry]] = defaultdict(list)
    for row in rows:
        by_request[row["request"]].append(read_as(row["entry"], Entry))
    for name, entries in by_request.items():
        try:
            service.attempts.add(name, entries, any_size=True)
        except Different as clash:
            raise Clash(Problem(name, "different", _describe_clash(clash.entries[0].record))) from None
