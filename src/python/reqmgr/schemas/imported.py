"""This module reads one request of an import: the history in its ReqMgr2 document, and the values in its spec."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any, NotRequired, TypedDict

from marshmallow import EXCLUDE, Schema, ValidationError, fields, validate

from reqmgr.model import names
from reqmgr.model.parameter import LARGEST_WHOLE
from reqmgr.model.parameters import PARAMETERS, STATISTICS
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.model.status import STATUSES
from reqmgr.schemas.bodies import SplittingEdit
from reqmgr.schemas.values import formed, number, rounded_down

# A spec can have other values for these than its document shows.
_FROM_SPEC = ("Memory", "Multicore", "EventStreams", "RequiresGPU", "MergedLFNBase")
_MOST_PROBLEMS = 50
_YEAR_3000 = 32_503_680_000


class Transition(TypedDict):
    """This is one change of a request's status or of its priority."""

    UpdateTime: float
    DN: str | None
    Status: NotRequired[str]
    Priority: NotRequired[int]


class SpecResource(TypedDict):
    """This is one value that ReqMgr2's spec held for a task, or for one of its steps."""

    task: str
    step: str | None
    field: str
    value: str


class ImportedFacts(TypedDict):
    """These are the members of a document that ReqMgr2 wrote itself, and then what was read from its spec."""

    RequestName: str
    RequestType: str
    RequestStatus: str
    Requestor: str
    RequestorDN: str | None
    RequestDate: float
    RequestPriority: int | None
    RequestTransition: list[Transition]
    PriorityTransition: list[Transition]
    OutputDatasets: list[str] | None
    OutputModulesLFNBases: list[str] | None
    ChainParentageMap: dict[str, dict[str, list[str]]]
    totals: dict[str, int]  # These go by the names of `STATISTICS`.
    splitting: list[SplittingEdit] | None
    resources: list[SpecResource] | None
    spec_unread: bool
    failed_work_imported: bool


def _read_by(read: Callable[[Any], Any], **options: Any) -> fields.Function:
    return fields.Function(deserialize=lambda value: read(value), **options)


def _object(**members: Any) -> Schema:
    return Schema.from_dict(members)(unknown=EXCLUDE)


def _timestamp(parts: Any) -> float:
    try:
        year, month, day, hour, minute, second = map(int, parts[:6])
        return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    except (TypeError, ValueError, KeyError, OverflowError):
        raise ValidationError("expected [year, month, day, hour, minute, second]") from None


def _transition(**members: Any) -> fields.Nested:
    """Return the field of one change of status or priority, which also says who made it and when."""
    when = _read_by(lambda value: number(value, 0, _YEAR_3000), required=True)
    return fields.Nested(_object(UpdateTime=when, DN=_read_by(_line_if_any, load_default=None), **members))


def _line_if_any(value: Any) -> str | None:
    """Return a name as one line of text, or None if the document has something else in its place."""
    text = " ".join(value.split()) if isinstance(value, str) else ""
    return text if names.LINE.matches(text) else None


def _priority(value: Any) -> int:
    """Return the nearest priority that is allowed today. Old requests have some outside those bounds."""
    bounds = PARAMETERS["RequestPriority"]
    return int(min(max(rounded_down(value, minimum=-LARGEST_WHOLE), bounds.minimum), bounds.maximum))


_line = partial(formed, form=names.LINE)
_DOCUMENT = _object(
    RequestName=_read_by(partial(formed, form=names.REQUEST), required=True),
    RequestType=fields.String(required=True, validate=validate.OneOf(REQUEST_TYPES)),
    RequestStatus=fields.String(required=True, validate=validate.OneOf(STATUSES)),
    Requestor=_read_by(_line_if_any, load_default=None),
    RequestorDN=_read_by(_line_if_any, load_default=None),
    RequestDate=_read_by(lambda parts: _timestamp(parts) if parts else None, load_default=None),
    RequestPriority=_read_by(lambda value: None if value == "" else _priority(value), load_default=None),
    RequestTransition=fields.List(
        _transition(Status=_read_by(_line, required=True)), required=True, validate=validate.Length(1, 1000)
    ),
    PriorityTransition=fields.List(
        _transition(Priority=_read_by(_priority, required=True)),
        load_default=None,
        validate=validate.Length(max=10_000),
    ),
    OutputDatasets=fields.List(fields.String(), load_default=None),
    OutputModulesLFNBases=fields.List(fields.String(), load_default=None),
    ChainParentageMap=fields.Dict(
        values=fields.Nested(_object(ChildDsets=fields.List(fields.String(), load_default=list))), load_default=None
    ),
    **{total: _read_by(partial(rounded_down, minimum=0), load_default=None) for total in STATISTICS.values()},
)
_SPLITTING_ROW = _object(
    taskName=fields.String(required=True),
    splitAlgo=fields.String(required=True),
    splitParams=fields.Dict(required=True),
)
_RESOURCE = _object(
    task=fields.String(required=True),
    step=fields.String(load_default=None),
    field=fields.String(required=True, validate=validate.OneOf(_FROM_SPEC)),
    value=fields.String(required=True),
)
_ENTRY = _object(
    document=fields.Nested(_DOCUMENT, required=True),
    splitting=fields.List(fields.Nested(_SPLITTING_ROW), load_default=None),
    resources=fields.List(fields.Nested(_RESOURCE), load_default=None),
    spec_unread=fields.Boolean(load_default=False),
    failed_work_imported=fields.Boolean(load_default=False),
)


def read_entry(entry: dict[str, Any]) -> ImportedFacts:
    """Return the members of the document that ReqMgr2 wrote itself, together with the entry's other members."""
    try:
        loaded = _ENTRY.load(entry)
    except ValidationError as error:
        raise Invalid(*islice(_problems("", error.messages), _MOST_PROBLEMS)) from None
    document = loaded.pop("document")
    totals = {name: document.pop(key) for name, key in STATISTICS.items()}
    facts: ImportedFacts = document | loaded
    facts["totals"] = {name: total for name, total in totals.items() if total is not None}
    # Old documents lack some of what ReqMgr2 writes today, or have it blank.
    facts["Requestor"] = facts["Requestor"] or "unknown"
    facts["RequestDate"] = facts["RequestDate"] or facts["RequestTransition"][0]["UpdateTime"]
    facts["PriorityTransition"] = facts["PriorityTransition"] or []
    facts["ChainParentageMap"] = facts["ChainParentageMap"] or {}
    if facts["RequestTransition"][0]["Status"] != "new":
        facts["RequestTransition"].insert(0, {"Status": "new", "UpdateTime": facts["RequestDate"], "DN": None})
    return facts


def _problems(path: str, messages: Any) -> Iterator[Problem]:
    if not isinstance(messages, dict):
        yield from (Problem(path, "invalid", message) for message in messages)
        return
    for key, inner in messages.items():
        if key in ("document", "_schema"):
            yield from _problems(path, inner)
        else:
            yield from _problems(f"{path}.{key}".lstrip("."), inner)
