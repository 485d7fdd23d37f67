"""A job's description is all that the job is told, and all that a backend needs to run it. It is the file job.json."""

from msgspec import Struct

from reqmgr.model.attempt import Lumis, Work
from reqmgr.model.published import Splitting, Step, TaskType


class Needs(Struct, frozen=True, kw_only=True):
    """This is what a job asks of the batch system."""

    memory_mb: int
    cores: int
    gpus: int
    priority: int
    memory_limit_mb: float
    wall_time_minutes: int
    disk_kb: int
    soft_timeout_s: int
    hard_timeout_s: int
    sites: tuple[str, ...] | None  # It is None where any site that is not banned will do.
    banned_sites: tuple[str, ...]
    extra_requirements: str


class JobInput(Struct, frozen=True, kw_only=True):
    """This is a file that a job reads. Its events and lumis are those of the whole file."""

    lfn: str
    events: int
    lumis: Lumis
    size: int
    path: str | None
    block: str | None
    sites: tuple[str, ...]


class JobOutput(Struct, frozen=True, kw_only=True):
    """This is a file that a job has to write into its folder, and the LFN that it gets in storage."""

    step: str
    module: str
    dataset: str
    file: str
    lfn: str


class Description(Struct, frozen=True, kw_only=True):
    """This is one attempt of a job."""

    request: str
    task: str
    type: TaskType
    job: str
    attempt: int
    work: Work
    inputs: tuple[JobInput, ...]
    outputs: tuple[JobOutput, ...]
    # The fields from here on follow live overrides until the job starts.
    needs: Needs
    steps: tuple[Step, ...]
    splitting: Splitting
    time_per_event_s: float | None
    resting_nodes: tuple[str, ...]
    gpu_device: str | None = None  # A local job that requires a GPU has this one to itself.
    held_sites: tuple[str, ...] = ()
    is_held: bool = False  # An operator holds the request, so the job must stay in the queue.
