"""The replies to writes."""

from typing import Any, Literal, NotRequired, TypedDict


class ProblemRow(TypedDict):
    """One error or warning. It names its request where a write touches several."""

    request: NotRequired[str]
    field: str
    code: str
    message: str
    minor: NotRequired[bool]  # A warning has it if tools routinely send the field, and nobody needs to act on it.


class ChangeRow(TypedDict):
    """One value that differs. `task` is None for the request as a whole."""

    request: NotRequired[str]
    task: str | None
    field: str
    before: Any
    after: Any


# It holds `task`, and the fields of `JobNeeds`.
JobNeedsRow = dict[str, str | int | None]

Move = TypedDict("Move", {"request": str, "from": str, "to": str})


class Skipped(TypedDict):
    """A request that a cascade left in its status."""

    request: str
    status: str
    reason: str


class ValueInForce(TypedDict):
    """A value, with its origin as a short phrase."""

    value: Any
    origin: str


class RequestValues(TypedDict):
    """Every value of a request, by parameter. `steps` has what each step of a StepChain has for itself."""

    request: str
    request_wide: dict[str, ValueInForce]
    tasks: dict[str, dict[str, ValueInForce]]
    steps: dict[str, dict[str, ValueInForce]]


class WriteReply(TypedDict):
    """The reply to any write. The rows of `result` depend on the call."""

    result: list[Any]
    warnings: NotRequired[list[ProblemRow]]
    changes: NotRequired[list[ChangeRow]]
    jobs: NotRequired[list[JobNeedsRow]]
    moved: NotRequired[list[Move]]
    skipped: NotRequired[list[Skipped]]
    values: NotRequired[list[RequestValues]]  # It is given with `explain=true`.
    plan: NotRequired[str]  # Only a dry run has it.


class BulkRow(TypedDict):
    """What became of one request of a bulk update."""

    request: str
    ok: bool
    errors: list[ProblemRow]


class ImportRow(TypedDict):
    """What became of one request of an import."""

    request: str
    outcome: Literal["imported", "present", "refused"]
    warnings: list[ProblemRow]
    errors: list[ProblemRow]


class UploadRow(TypedDict):
    """What became of one uploaded configuration, in CouchDB's shape."""

    id: str
    ok: NotRequired[bool]
    rev: NotRequired[str]
    error: NotRequired[str]
    reason: NotRequired[str]
