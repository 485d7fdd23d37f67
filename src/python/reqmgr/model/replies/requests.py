"""These are the replies that describe requests, and where their values came from."""

from typing import Any, Literal, TypedDict

from reqmgr.model.replies.generated import SummaryJson

LARGEST_PAGE = 10_000

Relation = Literal["original", "resubmission", "clone"]


class SummaryRow(SummaryJson):
    """This is one request in a list.

    `root` is the original request of its family, and `state` and `fraction` are the family's.

    `fraction` is the share that is done of the least complete dataset. It is null where the total is not known.
    """

    state: str
    fraction: float | None


class SummaryPage(TypedDict):
    """This is one page of a list. The counts are of all the matches."""

    result: list[SummaryRow]
    total: int
    by_status: dict[str, int]


class Relative(TypedDict):
    """This is one request in the tree of an original with its resubmissions and clones."""

    request: str
    status: str
    relation: Relation
    parent: str | None
    cloned_from: str | None
    task: str | None  # The task that a resubmission starts from.
    depth: int
    outputs_removed: bool


class ChangedRequest(TypedDict):
    """This is one row of the change feed. A deleted request has no revision, generation or status."""

    request: str
    revision: int | None
    generation: int | None
    status: str | None
    deleted: bool


class SplittingRow(TypedDict):
    """This is one task's splitting, in ReqMgr2's shape."""

    taskName: str
    taskType: str
    splitAlgo: str
    splitParams: dict[str, Any]


class LayerHeading(TypedDict):
    """This says what kind of write a layer records, for which request, and who made it when."""

    kind: str
    request: str
    who: str
    when: float


class HistoryRow(LayerHeading):
    """This is one layer of a request, with the body that the caller sent."""

    revision: int
    write_id: str
    can_undo: bool  # The layer has set values in place of earlier ones.
    dn: str
    status: str | None
    reason: str | None  # The controller says here why it acted.
    sent: Any


class SourceLayer(LayerHeading):
    """This is the layer that set a value. `said_as` is the field's path in it, such as `Task2.Memory`."""

    said_as: str


class ValueSource(TypedDict):
    """This is a value, with the layer that set it, or the formula that derived it, or both."""

    value: Any
    layer: SourceLayer | None
    formula: str | None


class ValueOrigin(ValueSource):
    """This is a field's value, with the inputs of its formula and the values that it replaced, newest first."""

    field: str
    inputs: list["ValueOrigin"]
    replaced: list[ValueSource]


class Explanation(ValueOrigin):
    """This is the origin of one value of a task. `task` is None for the request as a whole."""

    task: str | None
