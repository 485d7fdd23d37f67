"""Reads a batch of attempt records. msgspec checks them: marshmallow would take longer than all the rest."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar, get_args

import msgspec
import orjson
from marshmallow import ValidationError

from reqmgr.model.attempt import Attempt, End, Phase, Work
from reqmgr.model.lumis import joined
from reqmgr.model.problems import Invalid, Problem, quoted, refuse, suggestion
from reqmgr.model.spec import Spec
from reqmgr.schemas.json_input import parse_json
from reqmgr.schemas.values import choice

T = TypeVar("T")

MOST_FILES_BY_RANGES = 10_000_000  # In one job. What is done is kept file by file.
LARGEST_RECORD_MB = 2  # Well inside what CouchDB takes as a document.
MOST_PROBLEMS = 50

_EXACT = msgspec.json.Decoder(list[Attempt])
_CHOICES = {"end": get_args(End), "phase": get_args(Phase)}
_RUN = re.compile(r"0|[1-9][0-9]{0,14}")
_MESSAGE = re.compile(r"(.*?)(?: - at (?:`key` in )?`\$(.*)`)?", re.DOTALL)
_ABOUT_A_FIELD = re.compile(r"Object (missing required|contains unknown) field `(.*)`", re.DOTALL)


def batch_schema() -> dict[str, Any]:
    """With no references, so that it can stand anywhere in another document."""
    _, parts = msgspec.json.schema_components([Attempt])
    record = parts["Attempt"]
    record["properties"]["work"] = {"anyOf": [parts["Work"], {"type": "null"}]}
    return {"type": "array", "items": record}


def read_attempts(body: bytes, spec: Spec) -> list[Attempt]:
    """All of them, or a refusal that names the bad records and their fields."""
    attempts = _read_exact(body, spec) or _read_loose(parse_json(body), spec)
    for position, attempt in enumerate(attempts):
        if len(msgspec.json.encode(attempt)) > LARGEST_RECORD_MB * 2**20:
            raise Invalid(Problem(f"[{position}]", "too-large", f"a record can take at most {LARGEST_RECORD_MB} MB"))
    return attempts


def _read_exact(body: bytes, spec: Spec) -> list[Attempt] | None:
    """A batch that is just as the schema has it, which is what agents send. None if it is not."""
    try:
        if _may_repeat_a_key(body):
            return None
        attempts = _EXACT.decode(body)
        for attempt in attempts:
            _tidy(attempt.work)
        # Only outputs are free-form, so only they can be past the limits on all JSON.
        parse_json(msgspec.json.encode([[attempt.outputs] for attempt in attempts if attempt.outputs]))
    except (msgspec.DecodeError, ValueError, RecursionError, TypeError, Invalid):
        return None
    return attempts if {attempt.task for attempt in attempts} <= spec.tasks.keys() else None


def _may_repeat_a_key(body: bytes) -> bool:
    """Each key has a colon, so one that is given twice leaves fewer once parsed, unless an escape hides another."""
    parsed = (orjson.loads(memoryview(record)) for record in msgspec.json.decode(body, type=list[msgspec.Raw]))
    return b"\\u003" in body or body.count(b":") != sum(orjson.dumps(record).count(b":") for record in parsed)


def _read_loose(batch: Any, spec: Spec) -> list[Attempt]:
    if not isinstance(batch, list):
        raise Invalid(Problem("", "invalid", f"expected a list of attempt records, got {quoted(batch)}"))
    tasks = {said: task.name for task in spec.tasks.values() for said in (task.name, task.path)}
    attempts: list[Attempt] = []
    problems: list[Problem] = []
    for position, sent in enumerate(batch):
        try:
            attempts.append(_read(sent, tasks, spec))
        except Invalid as refusal:
            problems += (_about_record(problem, position) for problem in refusal.problems)
            if len(problems) >= MOST_PROBLEMS:
                break
    refuse(problems)
    return attempts


def _about_record(problem: Problem, position: int) -> Problem:
    return Problem(f"[{position}].{problem.field}".rstrip("."), problem.code, problem.message)


def _read(sent: Any, tasks: Mapping[str, str], spec: Spec) -> Attempt:
    if not isinstance(sent, dict):
        raise Invalid(Problem("", "invalid", f"expected an object, got {quoted(sent)}"))
    said = _without_nulls(sent)
    if type(said.get("job")) is int:
        said["job"] = str(said["job"])
    if isinstance(task := said.get("task"), str):
        if task not in tasks:
            message = f"{spec.name} has no task {quoted(task)}{suggestion(task, spec.tasks)}"
            raise Invalid(Problem("task", "unknown-task", message))
        said["task"] = tasks[task]
    for name, choices in _CHOICES.items():
        if name in said and said[name] not in choices:
            said[name] = _chosen(name, said[name], choices)
    if isinstance(work := said.get("work"), dict):
        said["work"] = _without_nulls(work)
    attempt = converted(said, Attempt)
    _tidy(attempt.work)
    return attempt


def _without_nulls(said: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in said.items() if value is not None}


def _chosen(field: str, value: Any, choices: tuple[str, ...]) -> str:
    try:
        return choice(value, choices)
    except ValidationError as error:
        raise Invalid(Problem(field, "invalid", str(error))) from None


def converted(said: Any, kind: type[T]) -> T:
    """Numbers and flags may come as text."""
    try:
        return msgspec.convert(said, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(_problem(str(error))) from None


def _problem(message: str) -> Problem:
    parts = _MESSAGE.fullmatch(message)
    what, path = (parts[1], parts[2] or "") if parts else (message, "")
    if not (about := _ABOUT_A_FIELD.fullmatch(what)):
        what = "Expected one line of text" if "regex" in what else what.replace("`", "")
        return Problem(path.lstrip(".").replace("[...]", ""), "invalid", what[:1].lower() + what[1:200])
    field = f"{path}.{about[2][:200]}".lstrip(".")
    if about[1] == "missing required":
        return Problem(field, "required", "required")
    known = (Work if path else Attempt).__struct_fields__
    return Problem(field, "unknown", f"unknown field{suggestion(about[2], known)}")


def _tidy(work: Work | None) -> None:
    """Check it, and give its lumis their one spelling."""
    if work is None:
        return
    count = 0
    for run, ranges in list(work.lumis.items()):
        if not _RUN.fullmatch(run):
            raise Invalid(Problem("work.lumis", "invalid", f"expected a run number, got {quoted(run)}"))
        for first, last in ranges:
            if first > last:
                raise Invalid(Problem("work.lumis", "invalid", f"the range [{first}, {last}] ends before it starts"))
        count += len(ranges)
        if len(ranges) > 1:
            work.lumis[run] = [(first, last) for first, last in joined(ranges)]
        elif not ranges:
            del work.lumis[run]
    if len(work.files) * count > MOST_FILES_BY_RANGES:
        raise Invalid(Problem("work.files", "too-many", f"files x lumi ranges can be at most {MOST_FILES_BY_RANGES}"))
