"""These are the bodies of the calls that make and change requests.

Each is enforced and published from this one declaration.
"""

from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict

from marshmallow import ValidationError

from reqmgr.model.filters import blank_filter_error
from reqmgr.model.problems import Problem
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.schemas.calls import Document, Flag, ListOf, Object, Text, Value
from reqmgr.schemas.published import clone_schema, creation_schema, update_schema

MOST_IN_BULK = 10_000
MOST_IN_ONE_TRANSACTION = 1000

CREATION = Document({"oneOf": [creation_schema(request_type) for request_type in REQUEST_TYPES]})
CLONE = Document(clone_schema())
UPDATE = Document(update_schema())


class SplittingEdit(TypedDict):
    """This is one row of a splitting edit, as `SPLITTING` reads it."""

    taskName: str
    taskType: NotRequired[str]
    splitAlgo: NotRequired[str]
    splitParams: NotRequired[dict[str, Any]]


SPLITTING = ListOf(
    Object(
        {
            "taskName": Text("The name or the path of a task.", required=True),
            "taskType": Text("A row that has it was copied from the listing, so only what differs counts as an edit."),
            "splitAlgo": Text("The algorithm."),
            "splitParams": Document(help="The parameters of that algorithm."),
        }
    )
)


class Submission(TypedDict):
    """These are the sections of an operators' file, as `SUBMISSION` reads them."""

    createRequest: NotRequired[dict[str, Any]]
    cloneRequest: NotRequired[dict[str, Any]]
    changeSplitting: NotRequired[object]
    approve: bool
    assignRequest: NotRequired[dict[str, Any]]
    cancelSource: bool


def _submission_problems(sections: dict[str, Any]) -> Iterator[Problem]:
    if ("createRequest" in sections) == ("cloneRequest" in sections):
        yield Problem("createRequest", "required", "the file needs either createRequest or cloneRequest")
    if sections["cancelSource"] and "cloneRequest" not in sections:
        yield Problem("cancelSource", "invalid", "only a cloneRequest has a source")


class _Submission(Object):
    """This field reads the operators' file.

    One with none of the sections is a bare request, and counts as its createRequest.
    """

    def parse(self, value: Any) -> dict[str, Any]:
        if isinstance(value, dict) and value.keys().isdisjoint(self.members):
            value = {"createRequest": value}
        return super().parse(value)


SUBMISSION = _Submission(
    {
        "createRequest": Document(help="The request to create."),
        "cloneRequest": Document(help="The RequestName of the request to clone, and the fields to change."),
        "changeSplitting": Value("Splitting parameters by task name, or the list that `POST splitting` takes."),
        "approve": Flag("Approve the request. An assignRequest implies this."),
        "assignRequest": Document(help="The assignment."),
        "cancelSource": Flag("Reject or abort the request that is cloned."),
    },
    check=_submission_problems,
)


class BulkChoice(TypedDict):
    """This is the part of a bulk call's body that chooses the requests. It has either names or a query."""

    names: NotRequired[list[str]]
    query: NotRequired[dict[str, list[Any]]]


class BulkUpdate(BulkChoice):
    """This is the body of a bulk update or of a bulk recovery, as `BULK_UPDATE` or `BULK_RECOVERY` reads it."""

    set: dict[str, Any]


class BulkClone(BulkUpdate):
    """This is the body of a bulk clone, as `BULK_CLONE` reads it."""

    approve: bool
    assignRequest: NotRequired[dict[str, Any]]
    cancelSource: bool


class _Filters(Document):
    """This field reads filters that find requests. Each is read as a list of values."""

    def parse(self, value: Any) -> dict[str, Any]:
        filters = {name: ListOf(Value(), or_one=True).parse(given) for name, given in super().parse(value).items()}
        if not filters:
            raise ValidationError("an empty query could choose every request")
        if error := blank_filter_error(filters):
            raise ValidationError(error)
        return filters


def _choice_problems(body: dict[str, Any]) -> Iterator[Problem]:
    if ("names" in body) == ("query" in body):
        yield Problem("names", "invalid", "give either names or a query")


def _bulk_update_problems(body: dict[str, Any]) -> Iterator[Problem]:
    yield from _choice_problems(body)
    if not body["set"] or "cascade" in body["set"]:
        yield Problem("set", "invalid", "give the fields to set, without cascade; a query can name a family")


_CHOICE: dict[str, Value] = {
    "names": ListOf(Text(), "The requests to act on.", most=MOST_IN_BULK),
    "query": _Filters(help="Filters that find the requests to act on, as `GET request` takes them."),
}
BULK_UPDATE = Object(_CHOICE | {"set": Document(update_schema(), required=True)}, check=_bulk_update_problems)
BULK_CANCELLATION = Object(_CHOICE, check=_choice_problems)
BULK_RECOVERY = Object(
    _CHOICE | {"set": Document(help="The body of `POST recover`, for each family.", default={})}, check=_choice_problems
)
BULK_CLONE = Object(
    {
        **_CHOICE,
        "set": Document(clone_schema(), default={}),
        "approve": Flag("Approve each clone. An assignRequest implies this."),
        "assignRequest": Document(help="The assignment of each clone."),
        "cancelSource": Flag("Reject or abort each request that is cloned."),
    },
    check=_choice_problems,
)

MULTI_UPDATE = Object(
    {
        "ids": ListOf(Text(), "Each is request-NAME.", most=MOST_IN_ONE_TRANSACTION, or_one=True, required=True),
        "new_status": Text("The status to move them to."),
    },
    "Any other member is a field to set.",
    open=True,
)

_OBJECTS = {"type": "array", "items": {"type": "object"}}
_IMPORTED_REQUEST = {
    "type": "object",
    "properties": {
        "document": {"type": "object"},
        "splitting": _OBJECTS,
        "resources": _OBJECTS,
        "failed_work_imported": {"type": "boolean"},
    },
    "required": ["document"],
}
IMPORT = Object(
    {
        "requests": ListOf(
            Document(_IMPORTED_REQUEST),
            "Parents come before their resubmissions. Each is imported or refused by itself.",
            most=MOST_IN_ONE_TRANSACTION,
            required=True,
        ),
        "configs": ListOf(Document(), "Configuration documents. Those in the cache already are skipped.", default=()),
    }
)
