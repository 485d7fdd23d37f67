"""Reads the body of a call to recover: a resubmission's fields, and what to do beside."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from marshmallow import ValidationError

from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Problem, quoted, refuse, suggestion
from reqmgr.model.spec import Spec
from reqmgr.schemas.request import as_object, read_request
from reqmgr.schemas.values import choice, expected, flag, items

STATUSES = ("new", "assignment-approved", "assigned")
RECOVER_SCHEMA = {
    "type": "object",
    "description": "Any field of a resubmission, which beats the proposal, and these.",
    "properties": {
        "RequestStatus": {"enum": list(STATUSES), "description": "How far to take each resubmission."},
        "tasks": {"type": "array", "items": {"type": "string"}, "minItems": 1, "description": "Recover only these."},
        "force": {"type": "boolean", "description": "Recover even where a retry is not expected to help."},
    },
}
_SET_FOR_EACH = ("RequestType", "OriginalRequestName", "InitialTaskPath", "CollectionName")


@dataclass(frozen=True, slots=True)
class RecoverOptions:
    fields: dict[str, Any]  # Top-level ones in their one spelling, and links as they came.
    links: dict[str, dict[str, Any]]  # What those links mean.
    status: str
    tasks: list[str] | None
    force: bool


def read_recover_options(body: Any, spec: Spec) -> RecoverOptions:
    sent = {key: value for key, value in as_object(body).items() if value is not None}
    problems = [Problem(key, "invalid", "it is set for each failed task") for key in _SET_FOR_EACH if key in sent]

    def option(key: str, read: Callable[[Any], Any], default: Any) -> Any:
        try:
            return read(sent.pop(key)) if key in sent else default
        except ValidationError as error:
            problems.append(Problem(key, "invalid", str(error)))

    status = option("RequestStatus", lambda value: choice(value, STATUSES), "new")
    tasks = option(
        "tasks", lambda value: [_task(each, spec) for each in items(value)] or expected("a task or more", value), None
    )
    force = option("force", flag, False)
    said = read_request({key: value for key, value in sent.items() if key not in _SET_FOR_EACH}, spec.request_type)
    refuse([*problems, *said.problems])
    in_links = {key: value for key, value in sent.items() if key not in PARAMETERS}
    return RecoverOptions(said.values | in_links, said.links, status, tasks, force)


def _task(name: Any, spec: Spec) -> str:
    if not isinstance(name, str) or name not in spec.tasks:
        raise ValidationError(f"{spec.name} has no task {quoted(name)}{suggestion(str(name), spec.tasks)}")
    return name
