"""These are the replies to writes."""

from typing import Any, Literal, NotRequired, TypedDict

from reqmgr.model.replies.generated import JobNeedsJson


class ProblemRow(TypedDict):
    """This is one error or warning. It names its request where a write touches several."""

    request: NotRequired[str]
    field: str
    code: str
    message: str
    minor: NotRequired[bool]  # A warning has it if tools routinely send the field, and nobody needs to act on it.


class ChangeRow(TypedDict):
    """This is one value that differs. `task` is None for the request as a whole."""

    request: NotRequired[str]
    task: str | None
    field: str
    before: Any
    after: Any


class JobNeedsRow(JobNeedsJson):
    """This says what one job of a task asks of the batch system."""

    task: str


Move = TypedDict("Move", {"request": str, "from": str, "to": str})


class Skipped(TypedDict):
    """This is a request that a cascade left in its status."""

    request: str
    status: str
    reason: str


class ValueInForce(TypedDict):
    """This is a value, with its origin as a short phrase."""

    value: Any
    origin: str


class RequestValues(TypedDict):
    """This is every value of a request, by parameter. `steps` has what each step of a StepChain has for itself."""

    request: str
    request_wide: dict[str, ValueInForce]
    tasks: dict[str, dict[str, ValueInForce]]
    steps: dict[str, dict[str, ValueInForce]]


class ValuesDigest(TypedDict):
    """These are the values that a field had or gets, in many tasks.

    `least` and `most` are None unless some are numbers.
    """

    examples: list[Any]  # These are the first few distinct values. A long one is cut short, as text.
    more: bool  # There are other values too.
    least: float | None
    most: float | None


class FieldDigest(TypedDict):
    """This is all the changes of one field in a write on many requests.

    `tasks` is 0 for a field of the request as a whole.
    """

    field: str
    requests: int
    tasks: int
    before: ValuesDigest
    after: ValuesDigest


class WarningDigest(TypedDict):
    """This says how many requests got a warning with the code and field of this first one."""

    requests: int
    first: ProblemRow


class LeftOut(TypedDict):
    """This says how many rows a reply about many requests leaves out of its lists, in order to stay small."""

    changes: int
    warnings: int
    errors: int


class WriteReply(TypedDict):
    """This is the reply to any write. The rows of `result` depend on the call."""

    result: list[Any]
    warnings: NotRequired[list[ProblemRow]]
    changes: NotRequired[list[ChangeRow]]
    jobs: NotRequired[list[JobNeedsRow]]
    moved: NotRequired[list[Move]]
    skipped: NotRequired[list[Skipped]]
    values: NotRequired[list[RequestValues]]  # It is given with `explain=true`.
    plan: NotRequired[str]  # Only a dry run has it.
    write_id: NotRequired[str]  # A dry run has none.
    owns: NotRequired[list[str]]  # A submitted request takes these datasets for itself.
    digest: NotRequired[list[FieldDigest]]
    warning_digest: NotRequired[list[WarningDigest]]
    left_out: NotRequired[LeftOut]


class BulkRow(TypedDict):
    """This says what became of one request of a bulk call or of an undo."""

    request: str
    ok: bool
    errors: list[ProblemRow]
    created: NotRequired[list[str]]  # These are its clone, or the new resubmissions of its family.
    declined: NotRequired[list[ProblemRow]]  # The field of each is a task that was not recovered.
    moved: NotRequired[list[Move]]
    skipped: NotRequired[list[Skipped]]


class ImportRow(TypedDict):
    """This says what became of one request of an import."""

    request: str
    outcome: Literal["imported", "present", "refused"]
    warnings: list[ProblemRow]
    errors: list[ProblemRow]


class UploadRow(TypedDict):
    """This says what became of one uploaded configuration or ACDC document, in CouchDB's shape."""

    id: str
    ok: NotRequired[bool]
    rev: NotRequired[str]
    error: NotRequired[str]
    reason: NotRequired[str]
