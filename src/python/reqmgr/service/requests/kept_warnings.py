"""This module keeps the warnings that a record cannot show: those of an import, a recovery or a claim.

They are a document beside the request. Each says what ends it, and the document is never rewritten for that.
"""

from collections.abc import Iterable, Iterator
from enum import StrEnum

import msgspec

from reqmgr.compiler.standing import layers_from_callers
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer, Record
from reqmgr.model.spec import Spec
from reqmgr.model.status import AWAITING_ASSIGNMENT, CANCELLED, LIVE, WITH_AGENT
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.ownership import clashes_while_held
from reqmgr.service.ledger.loading import outputs_were_removed

KIND = "kept-warnings"


class Lasts(StrEnum):
    """This says for how long a warning is true, unless a later write replaces the value that it is about."""

    FOR_GOOD = "for-good"
    WHILE_IT_AWAITS_AN_AGENT = "while-it-awaits-an-agent"
    WHILE_JOBS_MAY_START = "while-jobs-may-start"
    WHILE_IT_MAY_HAVE_OUTPUTS = "while-it-may-have-outputs"
    WHILE_THE_CLASH_DOES = "while-the-clash-does"


class KeptWarning(msgspec.Struct, frozen=True, omit_defaults=True):
    """This is a warning, with what ends it."""

    field: str
    code: str
    message: str
    lasts: Lasts = Lasts.FOR_GOOD
    lifted_by: tuple[str, ...] = ()  # A later value for one of these parameters ends it, as one for its field does.
    revision: int = 0  # The request had this many layers when it drew the warning.

    @classmethod
    def of(cls, problem: Problem, lasts: Lasts = Lasts.FOR_GOOD, lifted_by: tuple[str, ...] = ()) -> "KeptWarning":
        """Return the warning of a reply in the form in which it is kept."""
        return cls(problem.field, problem.code, problem.message, lasts, lifted_by)


class _Document(msgspec.Struct):
    warnings: list[KeptWarning]


def keep_warnings(draft: Draft, record: Record, warnings: Iterable[KeptWarning]) -> None:
    """Store warnings about a request with the draft's commit. They replace any with the same field and code."""
    new = [msgspec.structs.replace(warning, revision=record.revision) for warning in warnings]
    if not new:
        return
    stored = draft.document(KIND, record.name)
    earlier = msgspec.json.decode(stored.body, type=_Document).warnings if stored else []
    replaced = {(warning.field, warning.code) for warning in new}
    others = [warning for warning in earlier if (warning.field, warning.code) not in replaced]
    draft.put(KIND, record.name, msgspec.json.encode(_Document([*others, *new])))


def kept_warnings(service: Service, request: Request) -> Iterator[Problem]:
    """Yield those of a request's kept warnings that are still true."""
    stored = service.store.document(KIND, request.record.name)
    if stored is None:
        return
    for warning in msgspec.json.decode(stored.body, type=_Document).warnings:
        if _has_lasted(service, request, warning) and not _was_lifted(request, warning):
            yield Problem(warning.field, warning.code, warning.message)


def _has_lasted(service: Service, request: Request, warning: KeptWarning) -> bool:
    record = request.record
    match warning.lasts:
        case Lasts.FOR_GOOD:
            return True
        case Lasts.WHILE_IT_AWAITS_AN_AGENT:
            return record.status in LIVE - WITH_AGENT
        case Lasts.WHILE_JOBS_MAY_START:
            return record.status in AWAITING_ASSIGNMENT | LIVE
        case Lasts.WHILE_IT_MAY_HAVE_OUTPUTS:
            never_runs = record.status in CANCELLED and not record.was_assigned
            return not (never_runs or outputs_were_removed(record))
        case Lasts.WHILE_THE_CLASH_DOES:
            return warning.code in clashes_while_held(service.store, request)


def _was_lifted(request: Request, warning: KeptWarning) -> bool:
    """Return whether a caller has since given a value that ends the warning, to the task that it is about."""
    parts = warning.field.split(".")
    parameters = [*warning.lifted_by, *(part for part in parts if part in PARAMETERS)]
    targets = _names_of_target(request.spec, parts)
    later_layers = layers_from_callers(request.record.layers[warning.revision :])
    return any(_gives(layer, parameter, targets) for layer in later_layers for parameter in parameters)


def _names_of_target(spec: Spec, parts: list[str]) -> set[str]:
    """Return each name of the task or link in a field's path, such as `Task2` and `Reco`. There may be none."""
    names = {part for part in parts if part in spec.tasks}
    for link in spec.links.values():
        if link.name in parts or (link.key and link.key in parts):
            names |= {link.name, link.key}
    return names


def _gives(layer: Layer, parameter: str, targets: set[str]) -> bool:
    if parameter in layer.values:
        value = layer.values[parameter]
        is_map = PARAMETERS[parameter].by_task and isinstance(value, dict)
        if not (is_map and targets and targets.isdisjoint(value)):
            return True
    by_target = {**layer.links, **layer.tasks}
    return any(parameter in by_target.get(target, ()) for target in targets)
