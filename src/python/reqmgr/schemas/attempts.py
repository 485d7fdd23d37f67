"""This module reads a batch of attempt records. It goes record by record, so a bad batch is refused early."""

import re
from collections.abc import Mapping
from typing import Any, get_args

import msgspec
from marshmallow import ValidationError

from reqmgr.model.attempt import Attempt, End, Phase, Work
from reqmgr.model.documents import JsonSchema
from reqmgr.model.lumis import RangeSet
from reqmgr.model.problems import Invalid, Problem, TooLarge, quoted, refuse, suggestion
from reqmgr.model.spec import Spec
from reqmgr.schemas.json_input import check_depth, check_value_count, parse_json_list
from reqmgr.schemas.structs import MOST_PROBLEMS, read_as
from reqmgr.schemas.values import choice

MOST_FILES_BY_RANGES = 10_000_000  # This limit is for one job. What is done is kept file by file.
MOST_VALUES_IN_A_BATCH = 3_000_000  # A batch of usual records reaches its 32 MB first.
MOST_FILES_IN_A_BATCH = 500_000
MOST_FAILED_RANGES_IN_A_BATCH = 300_000
MOST_SITES_IN_A_BATCH = 5000
MOST_ATTEMPTS_IN_A_BATCH = 200_000
LARGEST_RECORD_MB = 2  # This is well inside what CouchDB takes as a document.

_CHOICES = {"end": get_args(End), "phase": get_args(Phase)}
RUN_NUMBER = re.compile(r"0|[1-9][0-9]{0,14}")


def batch_schema() -> JsonSchema:
    """Return the JSON Schema of a batch. It has no references, so it can stand anywhere in another document."""
    _, parts = msgspec.json.schema_components([Attempt])
    record = parts["Attempt"]
    record["properties"]["work"] = {"anyOf": [parts["Work"], {"type": "null"}]}
    return {"type": "array", "items": record}


def read_attempts(body: bytes, spec: Spec) -> list[Attempt]:
    """Return every record of a batch, or refuse the batch and name the bad records and their fields."""
    check_value_count(body, MOST_VALUES_IN_A_BATCH)
    names_by_path = {task.path: task.name for task in spec.tasks.values()}
    attempts: list[Attempt] = []
    problems: list[Problem] = []
    for position, record in enumerate(parse_json_list(body, LARGEST_RECORD_MB)):
        check_batch_limit(position + 1, MOST_ATTEMPTS_IN_A_BATCH, "attempts")
        try:
            attempts.append(_read_attempt(record, names_by_path, spec))
        except Invalid as refusal:
            for problem in refusal.problems:
                field = f"[{position}].{problem.field}".rstrip(".")
                problems.append(Problem(field, problem.code, problem.message))
            if len(problems) >= MOST_PROBLEMS:
                break
    refuse(problems[:MOST_PROBLEMS])
    _check_batch_size(attempts)
    return attempts


def _check_batch_size(attempts: list[Attempt]) -> None:
    files = sum(len(attempt.work.files) for attempt in attempts if attempt.work)
    failed_work = [attempt.work for attempt in attempts if attempt.work and attempt.exit_code != 0]
    failed_ranges = sum(len(ranges) for work in failed_work for ranges in work.lumis.values())
    check_batch_limit(files, MOST_FILES_IN_A_BATCH, "input files")
    check_batch_limit(failed_ranges, MOST_FAILED_RANGES_IN_A_BATCH, "lumi ranges of failed jobs")
    check_batch_limit(len({attempt.site for attempt in attempts}), MOST_SITES_IN_A_BATCH, "sites")


def check_batch_limit(count: int, most: int, what: str) -> None:
    """Refuse a batch of attempts or of ACDC documents that has more than `most` of something."""
    if count > most:
        message = f"the batch is past the limit of {most:,} {what}; send it in smaller parts"
        raise TooLarge(Problem("", "too-large", message))


def _read_attempt(sent: Any, names_by_path: Mapping[str, str], spec: Spec) -> Attempt:
    """Read one record. Most need no tidying, so that is done only for one that does not fit as it is."""
    if not isinstance(sent, dict):
        raise Invalid(Problem("", "invalid", f"expected an object, got {quoted(sent)}"))
    if isinstance(task := sent.get("task"), str):
        sent["task"] = names_by_path.get(task, task)
    try:
        attempt = msgspec.convert(sent, Attempt)
    except msgspec.ValidationError:
        attempt = read_as(_tidy_record(sent), Attempt)
    if attempt.task not in spec.tasks:
        message = f"{spec.name} has no task {quoted(attempt.task)}{suggestion(attempt.task, spec.tasks)}"
        raise Invalid(Problem("task", "unknown-task", message))
    if attempt.outputs:
        check_depth([sent])  # Every other field has a fixed shape.
    if attempt.work:
        _normalise_lumis(attempt.work)
    return attempt


def _tidy_record(sent: dict[str, Any]) -> dict[str, Any]:
    """Return a record as a person may have typed it in the form that a program would send."""
    record = _without_nulls(sent)
    if type(record.get("job")) is int:
        record["job"] = str(record["job"])
    for field, choices in _CHOICES.items():
        if field in record and record[field] not in choices:
            record[field] = _read_choice(field, record[field], choices)
    if isinstance(work := record.get("work"), dict):
        record["work"] = _without_nulls(work)
    return record


def _without_nulls(members: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


def _read_choice(field: str, value: Any, choices: tuple[str, ...]) -> str:
    try:
        return choice(value, choices)
    except ValidationError as error:
        raise Invalid(Problem(field, "invalid", str(error))) from None


def _normalise_lumis(work: Work) -> None:
    """Check the lumis, and sort and join their ranges in place, so that the same work is always spelt the same."""
    range_count = 0
    for run, ranges in list(work.lumis.items()):
        if not RUN_NUMBER.fullmatch(run):
            raise Invalid(Problem("work.lumis", "invalid", f"expected a run number, got {quoted(run)}"))
        for first, last in ranges:
            if first > last:
                raise Invalid(Problem("work.lumis", "invalid", f"the range [{first}, {last}] ends before it starts"))
        range_count += len(ranges)
        if len(ranges) > 1:
            work.lumis[run] = list(RangeSet(ranges).ranges())
        elif not ranges:
            del work.lumis[run]
    if len(work.files) * range_count > MOST_FILES_BY_RANGES:
        raise Invalid(Problem("work.files", "too-many", f"files x lumi ranges can be at most {MOST_FILES_BY_RANGES}"))
