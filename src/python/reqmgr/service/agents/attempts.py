"""Taking attempts in, and giving them back."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from reqmgr.model.attempt import Attempt, Entry
from reqmgr.model.problems import Clash, Problem, quoted
from reqmgr.schemas.attempts import MOST_PROBLEMS, converted, read_attempts
from reqmgr.service.agents.leases import check_report
from reqmgr.service.core.context import Service
from reqmgr.store.attempts.interface import Attempts, Different


def attempts_of(service: Service) -> Attempts:
    return service.attempts


def report(service: Service, name: str, body: bytes, lease: str | None = None, dry_run: bool = False) -> dict[str, int]:
    """Store a batch of records, all of it or none."""
    request = service.load(name)
    records = read_attempts(body, request.spec)
    check_report(service, request, lease, {record.agent for record in records})
    now = time.time()
    tasks = {task.name: (bool(task.outputs), float(task.memory_limit_mb)) for task in request.spec.tasks.values()}
    entries = [Entry(record, now, *tasks[record.task]) for record in records]
    try:
        stored = attempts_of(service).add(name, entries, dry_run)
    except Different as clash:
        positions = {id(entry): position for position, entry in enumerate(entries)}
        raise Clash(*(_taken(positions[id(entry)], entry.record) for entry in clash.entries[:MOST_PROBLEMS])) from None
    return {"stored": stored, "repeated": len(entries) - stored}


def _taken(position: int, record: Attempt) -> Problem:
    key = f"attempt {record.attempt} of {record.task} job {quoted(record.job)} by {quoted(record.agent)}"
    return Problem(f"[{position}].attempt", "different", f"there is already a different record for {key}")


def export_attempts(service: Service) -> Iterator[dict[str, Any]]:
    """For a backup."""
    return ({"request": name, "entry": msgspec.to_builtins(entry)} for name, entry in attempts_of(service).everything())


def import_attempts(service: Service, rows: Iterable[dict[str, Any]]) -> None:
    """What `export_attempts` gave, in batches. It is safe to repeat."""
    by_request: dict[str, list[Entry]] = defaultdict(list)
    for row in rows:
        by_request[row["request"]].append(converted(row["entry"], Entry))
    for name, entries in by_request.items():
        try:
            attempts_of(service).add(name, entries)
        except Different as clash:
            raise Clash(Problem(name, "different", _taken(0, clash.entries[0].record).message)) from None
