"""Reads the body of a call to recover: a resubmission's fields, and what to do beside."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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
        "force": {
            "type": "boolean",
            "description": "Recover even where a retry is not expected to help, or nothing shows what was delivered.",
        },
    },
}
_SET_FOR_EACH = ("RequestType", "OriginalRequestName", "InitialTaskPath", "CollectionName")


@dataclass(frozen=True, slots=True)
class RecoverOptions:
    """What the caller of a recovery has asked for."""

    fields: dict[str, Any]  # The top-level fields are normalised, and the links are as they came.
    links: dict[str, dict[str, Any]]  # These are the same links, normalised.
    status: str
    tasks: list[str] | None
    force: bool


def read_recover_options(body: Any, original: Spec) -> RecoverOptions:
    """Read the body of a call to recover this request's family, or raise `Invalid` with every problem."""
    sent = {key: value for key, value in as_object(body).items() if value is not None}
    problems = [Problem(key, "invalid", "it is set for each failed task") for key in _SET_FOR_EACH if key in sent]

    def take_option(key: str, read: Callable[[Any], Any], default: Any) -> Any:
        if key in sent:
            try:
                return read(sent.pop(key))
            except ValidationError as error:
                problems.append(Problem(key, "invalid", str(error)))
        return default

    status = take_option("RequestStatus", lambda value: choice(value, STATUSES), "new")
    tasks = take_option("tasks", partial(_read_tasks, original), None)
    force = take_option("force", flag, False)
    fields = {key: value for key, value in sent.items() if key not in _SET_FOR_EACH}
    arguments = read_request(fields, original.request_type)
    refuse([*problems, *arguments.problems])
    in_links = {key: value for key, value in sent.items() if key not in PARAMETERS}
    return RecoverOptions(arguments.values | in_links, arguments.links, status, tasks, force)


def _read_tasks(original: Spec, value: Any) -> list[str]:
    names = list(items(value))
    if not names:
        expected("a task or more", value)
    for name in names:
        if not isinstance(name, str) or name not in original.tasks:
            raise ValidationError(f"{original.name} has no task {quoted(name)}{suggestion(str(name), original.tasks)}")
    return names
