"""These are the replies that come from a family's work ledger."""

from typing import TypedDict

from reqmgr.model.replies.jobs import LumiRanges


class DatasetRow(TypedDict):
    """This says how much of one output dataset is done.

    `unit` is lumis or events, and `expected` is null if nobody has said.
    """

    dataset: str
    unit: str
    expected: int | None
    done: int
    running: int
    missing: int
    duplicated: int


class ProgressRow(TypedDict):
    """This says how far a family has come. `request` is its original, and `eta` is in seconds since 1970."""

    request: str
    state: str
    measured: bool
    core_hours: float
    eta: float | None
    datasets: list[DatasetRow]


class OutputRow(TypedDict):
    """This is a merged file. `lfn` is null for a job whose agent did not list its files."""

    request: str
    task: str
    job: str
    dataset: str
    lfn: str | None
    path: str | None
    size: int | None
    events: int | None
    lumis: LumiRanges
    removed: bool
