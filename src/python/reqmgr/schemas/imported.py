"""What an import takes: a ReqMgr2 document's own history, and what its server said of the request's spec."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

from marshmallow import EXCLUDE, Schema, ValidationError, fields, validate

from reqmgr.model import names
from reqmgr.model.parameters import PARAMETERS, STATISTICS
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.model.status import STATUSES
from reqmgr.schemas.values import formed, normalised, number, whole

# What a spec can have without its document showing it.
_FROM_SPEC = ("Memory", "Multicore", "EventStreams", "RequiresGPU", "MergedLFNBase")
_YEAR_3000 = 32_503_680_000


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


def _events(**members: Any) -> fields.Nested:
    when = _read_by(lambda value: number(value, 0, _YEAR_3000), required=True)
    return fields.Nested(_object(UpdateTime=when, DN=fields.String(load_default=None), **members))


_line = partial(formed, form=names.LINE)
_priority = partial(normalised, parameter=PARAMETERS["RequestPriority"])
_DOCUMENT = _object(
    RequestName=_read_by(partial(formed, form=names.REQUEST), required=True),
    RequestType=fields.String(required=True, validate=validate.OneOf(REQUEST_TYPES)),
    RequestStatus=fields.String(required=True, validate=validate.OneOf(STATUSES)),
    Requestor=_read_by(_line, required=True),
    RequestorDN=fields.String(load_default=None),
    RequestDate=_read_by(_timestamp, required=True),
    RequestPriority=_read_by(_priority, load_default=None),
    RequestTransition=fields.List(
        _events(Status=_read_by(_line, required=True)), required=True, validate=validate.Length(1, 1000)
    ),
    PriorityTransition=fields.List(
        _events(Priority=_read_by(_priority, required=True)), load_default=list, validate=validate.Length(max=10_000)
    ),
    OutputDatasets=fields.List(fields.String(), load_default=None),
    ChainParentageMap=fields.Dict(
        values=fields.Nested(_object(ChildDsets=fields.List(fields.String(), load_default=list))), load_default=dict
    ),
    **{total: _read_by(partial(whole, minimum=0), load_default=None) for total in STATISTICS.values()},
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
)


def read_entry(entry: Any) -> dict[str, Any]:
    """The members of its document that ReqMgr2 wrote itself, with the entry's others beside them."""
    try:
        loaded = _ENTRY.load(entry)
    except ValidationError as error:
        raise Invalid(*list(_problems("", error.messages))[:50]) from None
    facts = {**loaded.pop("document"), **loaded}
    if facts["RequestTransition"][0]["Status"] != "new":
        facts["RequestTransition"].insert(0, {"Status": "new", "UpdateTime": facts["RequestDate"], "DN": None})
    return facts


def _problems(path: str, messages: Any) -> Iterator[Problem]:
    if not isinstance(messages, dict):
        yield from (Problem(path, "invalid", message) for message in messages)
        return
    for key, inner in messages.items():
        yield from _problems(path if key in ("document", "_schema") else f"{path}.{key}".lstrip("."), inner)
