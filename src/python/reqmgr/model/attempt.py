"""One start of a job, as an agent reports it."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

_LARGEST = 2**53

Name = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$(?!\n)")]
FileName = Annotated[str, Meta(min_length=1, max_length=2000)]
Text = Annotated[str, Meta(max_length=10_000)]
Count = Annotated[int, Meta(ge=0, le=_LARGEST)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
End = Literal["exited", "signalled", "removed", "lost", "not-started"]
Phase = Literal["submit", "stage-in", "run", "stage-out"]

Ranges = list[tuple[int, int]]  # Each is first and last, both included.
Lumis = dict[str, Ranges]  # By run.


class Work(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """What a job was given to do."""

    files: tuple[FileName, ...] = ()
    lumis: dict[str, list[tuple[Count, Count]]] = {}
    first_event: Count | None = None
    events: Count | None = None
    locations: tuple[Name, ...] = ()  # Where the files are.


class Attempt(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    agent: Name
    task: Name
    job: Name
    attempt: Count
    end: End
    site: Name | None = None
    node: Name | None = None
    started: Amount | None = None
    ended: Amount | None = None
    phase: Phase | None = None
    exit_code: Annotated[int, Meta(ge=-(2**31), lt=2**32)] | None = None
    signal: Annotated[int, Meta(ge=0, le=255)] | None = None
    reason: Text | None = None
    log: Text | None = None
    staged_out: bool | None = None
    memory_limit_mb: Amount | None = None
    peak_rss_mb: Amount | None = None
    peak_vsize_mb: Amount | None = None
    cpu_s: Amount | None = None
    events: Count | None = None
    final: bool = False  # The agent will not try the job again.
    work: Work | None = None
    outputs: list[dict[str, Any]] | None = None  # Kept for agents, and not read here.

    @property
    def wall_s(self) -> float | None:
        """None where the times are missing, or come from clocks that disagree."""
        if self.started is None or self.ended is None or self.ended < self.started:
            return None
        return self.ended - self.started


class Entry(Struct, frozen=True, gc=False):
    """An attempt as it is kept, with what its task was like at the time, so that judging it needs nothing else."""

    record: Attempt
    received: float
    has_output: bool
    task_limit_mb: float

    @property
    def key(self) -> tuple[str, str, str, int]:
        record = self.record
        return record.task, record.job, record.agent, record.attempt

    @property
    def limit_mb(self) -> float:
        return self.record.memory_limit_mb or self.task_limit_mb
