"""An attempt is one start of a job, as an agent reports it."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

_ONE_LINE = r"^[^\x00-\x1f\x7f]*$(?!\n)"

# A refusal quotes the description of the type that a value did not fit.
Name = Annotated[
    str, Meta(min_length=1, max_length=200, pattern=_ONE_LINE, description="a line of 1 to 200 characters")
]
FileName = Annotated[str, Meta(min_length=1, max_length=2000, description="a file name of 1 to 2,000 characters")]
Text = Annotated[str, Meta(max_length=10_000, description="text of up to 10,000 characters")]
Count = Annotated[int, Meta(ge=0, le=2**53, description="a whole number from 0 to 2^53")]
Amount = Annotated[float, Meta(ge=0, le=1e12, description="a number from 0 to 10^12")]
Cores = Annotated[int, Meta(ge=1, le=100_000, description="a whole number from 1 to 100,000")]
ExitCode = Annotated[int, Meta(ge=-(2**31), lt=2**32, description="a whole number of 32 bits")]
Signal = Annotated[int, Meta(ge=0, le=255, description="a whole number from 0 to 255")]
End = Literal["exited", "signalled", "removed", "lost", "not-started"]
Phase = Literal["submit", "stage-in", "run", "stage-out"]

Ranges = list[tuple[int, int]]  # Each range gives its first and its last number, and includes both.
Lumis = dict[str, Ranges]  # The key is the run number.


class Work(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Work is the input that a job was given, or the events that it was to generate."""

    files: tuple[FileName, ...] = ()
    lumis: dict[str, list[tuple[Count, Count]]] = {}
    first_event: Count | None = None
    events: Count | None = None
    locations: tuple[Name, ...] = ()  # These name the storage that holds the files.


class OutputFile(Struct, frozen=True, omit_defaults=True, gc=False):
    """An output file is one that a job wrote and staged out."""

    lfn: FileName
    step: str | None = None
    module: str | None = None
    path: str | None = None  # This is where the agent's own storage keeps the file.
    size: Count | None = None
    events: Count | None = None
    lumis: dict[str, list[tuple[Count, Count]]] = {}


class Attempt(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """An attempt says how one start of a job ended, where it ran and what it used."""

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
    exit_code: ExitCode | None = None
    signal: Signal | None = None
    reason: Text | None = None
    log: Text | None = None
    staged_out: bool | None = None
    cores: Cores | None = None
    memory_limit_mb: Amount | None = None
    peak_rss_mb: Amount | None = None
    peak_vsize_mb: Amount | None = None
    cpu_s: Amount | None = None
    events: Count | None = None
    stopped: bool = False  # An operator ended the attempt, or kept it from starting.
    final: bool = False  # The agent will not try the job again.
    work: Work | None = None
    outputs: list[dict[str, Any]] | None = None  # An agent may keep any objects here, and gets them back unchanged.

    @property
    def wall_s(self) -> float | None:
        """Return how long the attempt ran, or None if its times are missing or come from clocks that disagree."""
        if self.started is None or self.ended is None or self.ended < self.started:
            return None
        return self.ended - self.started

    @property
    def output_files(self) -> list[OutputFile]:
        """Return the entries of `outputs` that have the form of an output file."""
        files = []
        for output in self.outputs or ():
            try:
                files.append(msgspec.convert(output, OutputFile, strict=False))
            except msgspec.ValidationError:
                continue
        return files


class AttemptKey(NamedTuple):
    """This key tells an attempt from all others of its request."""

    task: str
    job: str
    agent: str
    attempt: int


class Entry(Struct, frozen=True, omit_defaults=True, gc=False):
    """An entry is a stored attempt. It notes what the task was like on arrival, so that it can be judged alone."""

    record: Attempt
    received: float
    has_output: bool
    task_limit_mb: float
    # Entries from the first release lack these two.
    task_cores: int | None = None
    task_time_per_event_s: float | None = None

    @property
    def key(self) -> AttemptKey:
        """Return the key under which the attempt is stored."""
        record = self.record
        return AttemptKey(record.task, record.job, record.agent, record.attempt)

    @property
    def limit_mb(self) -> float:
        """Return the memory limit that the attempt ran under."""
        return self.record.memory_limit_mb or self.task_limit_mb

    @property
    def cores(self) -> int | None:
        """Return the number of cores that the attempt held, if that is known."""
        return self.record.cores or self.task_cores
