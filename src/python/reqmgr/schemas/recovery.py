"""This module reads the body of a call to recover: a resubmission's fields, and what to do beside."""

from dataclasses import dataclass
from typing import Any

from reqmgr.model.documents import JsonSchema
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Invalid, Problem, quoted, refuse, suggestion
from reqmgr.model.spec import Spec
from reqmgr.schemas.calls import Choice, Flag, ListOf, Object, Text
from reqmgr.schemas.request import read_request
from reqmgr.schemas.values import expected, items

STATUSES = ("new", "assignment-approved", "assigned")


class _TaskNames(ListOf):
    """This field takes one task or more, as a list or as a text with commas."""

    def parse(self, value: Any) -> list[Any]:
        return super().parse(items(value)) or expected("a task or more", value)

    def shape(self) -> JsonSchema:
        return super().shape() | {"minItems": 1}


RECOVER = Object(
    {
        "RequestStatus": Choice(STATUSES, "How far to take each resubmission.", default="new"),
        "tasks": _TaskNames(Text(), "Recover only these.", default=None),
        "force": Flag("Recover even where a retry is not expected to help, or nothing shows what was delivered."),
        "force_tasks": _TaskNames(Text(), "Use force for these tasks alone.", default=None),
    },
    "Any other member is a field of a resubmission, which beats the proposal.",
    open=True,
)
_SET_FOR_EACH = ("RequestType", "OriginalRequestName", "InitialTaskPath", "CollectionName")


@dataclass(frozen=True, slots=True)
class RecoverOptions:
    """This is what the caller of a recovery has asked for."""

    fields: dict[str, Any]  # The top-level fields are normalised, and the links are as they came.
    links: dict[str, dict[str, Any]]  # These are the same links, normalised.
    status: str
    tasks: list[str] | None
    force: bool
    force_tasks: list[str]

    def forces(self, task: str) -> bool:
        """Return whether the caller overrules whatever speaks against recovering this task."""
        return self.force or task in self.force_tasks


def read_recover_options(body: dict[str, Any], original: Spec) -> RecoverOptions:
    """Read the body of a call to recover this request's family, or raise `Invalid` with every problem."""
    sent = {key: value for key, value in body.items() if value is not None and key not in RECOVER.members}
    problems = [Problem(key, "invalid", "it is set for each failed task") for key in _SET_FOR_EACH if key in sent]
    fields = {key: value for key, value in sent.items() if key not in _SET_FOR_EACH}
    arguments = read_request(fields, original.request_type)
    problems += arguments.problems
    try:
        options = RECOVER.read(body)
    except Invalid as refusal:
        raise Invalid(*refusal.problems, *problems) from None
    for key in ("tasks", "force_tasks"):
        if unknown := [name for name in options[key] or () if name not in original.tasks]:
            message = f"{original.name} has no task {quoted(unknown[0])}{suggestion(unknown[0], original.tasks)}"
            problems.append(Problem(key, "invalid", message))
    refuse(problems)
    in_links = {key: value for key, value in sent.items() if key not in PARAMETERS}
    fields = arguments.values | in_links
    return RecoverOptions(
        fields=fields,
        links=arguments.links,
        status=options["RequestStatus"],
        tasks=options["tasks"],
        force=options["force"],
        force_tasks=options["force_tasks"] or [],
    )
