"""In an ACDC document, WMCore's agents list the work of a failed job. This module reads and writes them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from reqmgr.model.attempt import Count, FileName, Lumis, Name, Ranges, Work
from reqmgr.model.links import task_name
from reqmgr.model.lumis import each_lumi
from reqmgr.model.names import IDENTIFIER
from reqmgr.model.spec import Spec, Task, TaskType
from reqmgr.recovery.numbering import Numbering

FAKE_FILE = "MCFakeFile"  # A generator's job has a file of this name in place of an input.


class Run(Struct, gc=False):
    """These are the lumis of one run in a file."""

    run_number: Count
    lumis: list[Count] | dict[Count, Any] = []  # The second form gives each lumi's events.


class File(Struct, omit_defaults=True, gc=False):
    """This is one input file of a failed job, with the lumis that the job was to take from it."""

    events: Count | None = None
    first_event: Count | None = None
    locations: tuple[Name, ...] = ()
    runs: list[Run] = []


class Document(Struct, omit_defaults=True):
    """A document has more fields than these. The others are kept as they came."""

    collection_name: Annotated[str, Meta(pattern=rf"^{IDENTIFIER.pattern}$(?!\n)")]
    fileset_name: Annotated[str, Meta(min_length=1, max_length=20_000)]
    files: dict[FileName, File]
    acdc_version: Count = 1
    timestamp: float | None = None

    @property
    def task(self) -> str:
        """Return the name of the task whose job failed."""
        return task_name(self.fileset_name)


def count_ranges(document: Document) -> int:
    """Return how many unbroken ranges of lumis the document lists."""
    runs = (run for file in document.files.values() for run in file.runs if run.lumis)
    return sum(len(_as_ranges(sorted(run.lumis))) for run in runs)


def work_in(document: Document, task: Task, numbering: Numbering | None) -> Iterator[Work]:
    """Yield the work that the document lists, file by file. `numbering` is that of the family's generator."""
    for name, file in document.files.items():
        if name.startswith(FAKE_FILE):
            yield from _generated_work(file, document.acdc_version, numbering)
        else:
            yield work_in_file(name, file, task)


def work_in_file(name: str, file: File, task: Task) -> Work:
    """Return the work that a document lists under one real input file."""
    lumis = _read_lumis(file.runs, drop_last=False)
    if task.algorithm == "EventBased":
        # WMCore says how many events to skip, and a record gives the first one's position.
        return Work((name,), lumis, (file.first_event or 0) + 1, file.events, file.locations)
    if lumis and task.algorithm.endswith("LumiBased"):
        # Where a job took some lumis of a file, `events` is still the whole file's.
        return Work((name,), lumis, None, None, file.locations)
    return Work((name,), lumis, None, file.events, file.locations)


def _generated_work(file: File, version: int, numbering: Numbering | None) -> Iterator[Work]:
    # Version 1 also listed the lumi after a generator's last.
    work = Work((), _read_lumis(file.runs, drop_last=version < 2), file.first_event, file.events)
    if numbering and numbering.includes(work):
        # Agents are known to write a first event that has drifted (dmwm/WMCore#12502), so the lumis decide.
        yield from numbering.number_events(work)
    else:
        yield work


def _read_lumis(runs: Sequence[Run], drop_last: bool) -> Lumis:
    by_run: defaultdict[int, list[int]] = defaultdict(list)
    for run in runs:
        numbers = sorted(run.lumis)
        if drop_last and len(numbers) > 1:
            numbers.pop()
        by_run[run.run_number] += numbers
    return {str(run): _as_ranges(sorted(by_run[run])) for run in sorted(by_run) if by_run[run]}


def _as_ranges(numbers: Sequence[int]) -> Ranges:
    """Return one sorted number or more as ranges. A job may list a million lumis, and most follow each other."""
    ranges = []
    first = last = numbers[0]
    for number in numbers:
        if number > last + 1:
            ranges.append((first, last))
            first = number
        last = number
    ranges.append((first, last))
    return ranges


def runs_of(lumis: Lumis) -> list[dict[str, Any]]:
    """Return lumis as a document lists them, one by one."""
    by_run: dict[str, list[int]] = {}
    for run, lumi in each_lumi(lumis):
        by_run.setdefault(run, []).append(lumi)
    return [{"run_number": int(run), "lumis": numbers} for run, numbers in by_run.items()]


def document_of(work: Work, spec: Spec, task: Task, fake_suffix: str) -> dict[str, Any]:
    """Write work as an ACDC document of this request's task.

    A record does not say which of a job's files holds which lumis, so each file is listed with all of them.
    """
    is_generator = task.type is TaskType.PRODUCTION or not work.files
    names = (f"{FAKE_FILE}-{fake_suffix}",) if is_generator else work.files
    if task.algorithm != "EventBased":
        first_event = 0
    elif is_generator:
        first_event = work.first_event or 0
    else:
        first_event = (work.first_event or 1) - 1
    common: dict[str, Any] = {
        "size": 0,
        "first_event": first_event,
        "last_event": 0,
        "merged": not is_generator and not any("/unmerged/" in name for name in names),
        "id": None,
        "checksums": {},
        "parents": [],
        "locations": list(work.locations or spec.value("SiteWhitelist", ())),
        "runs": runs_of(work.lumis),
    }
    share, extra = divmod(work.events or 0, len(names))
    files = {}
    for position, name in enumerate(names):
        events = share + 1 if position < extra else share
        files[name] = {"lfn": name, "events": events, **common}
    return {
        "collection_name": spec.name,
        "collection_type": "ACDC.CollectionTypes.DataCollection",
        "fileset_name": task.path,
        "acdc_version": 2,
        "files": files,
    }
