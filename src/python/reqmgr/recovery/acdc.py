"""ACDC documents, in which WMCore's agents list the work of a failed job, read as work and written from it."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from reqmgr.model.attempt import Count, FileName, Lumis, Name, Work
from reqmgr.model.links import task_name
from reqmgr.model.lumis import joined
from reqmgr.model.names import IDENTIFIER
from reqmgr.model.spec import Spec, Task, TaskType
from reqmgr.recovery.work import generated

FAKE_FILE = "MCFakeFile"  # What a generator's job has in place of an input.


class Run(Struct):
    run_number: Count
    lumis: list[Count] | dict[Count, Any] = []  # The second form gives each lumi's events.


class File(Struct, omit_defaults=True):
    events: Count | None = None
    first_event: Count | None = None
    locations: tuple[Name, ...] = ()
    runs: list[Run] = []


class Document(Struct, omit_defaults=True):
    """The fields that are read here. The rest is kept as it came."""

    collection_name: Annotated[str, Meta(pattern=rf"^{IDENTIFIER.pattern}$(?!\n)")]
    fileset_name: Annotated[str, Meta(min_length=1, max_length=20_000)]
    files: dict[FileName, File]
    acdc_version: Count = 1
    timestamp: float | None = None

    @property
    def task(self) -> str:
        return task_name(self.fileset_name)


def work_in(document: Document, task: Task) -> Iterator[Work]:
    for name, file in document.files.items():
        is_fake = name.startswith(FAKE_FILE)
        # Version 1 also listed the lumi after a generator's last.
        lumis = _lumis(file.runs, drop_last=is_fake and document.acdc_version < 2)
        if is_fake and lumis and file.events:
            whole = Work((), lumis, file.first_event or 0, file.events)
            yield from generated(whole, lumis, task)
        elif is_fake:
            yield Work((), lumis, file.first_event, file.events)
        elif task.algorithm == "EventBased":
            # WMCore says how many events to skip, and a record gives the first one's position.
            yield Work((name,), lumis, (file.first_event or 0) + 1, file.events, file.locations)
        else:
            # Where a job took some lumis of a file, `events` is still the whole file's.
            events = None if lumis and task.algorithm.endswith("LumiBased") else file.events
            yield Work((name,), lumis, None, events, file.locations)


def _lumis(runs: Sequence[Run], drop_last: bool) -> Lumis:
    by_run: dict[str, list[int]] = {}
    for run in runs:
        numbers = sorted(run.lumis)
        by_run.setdefault(str(run.run_number), []).extend(numbers[:-1] if drop_last and len(numbers) > 1 else numbers)
    return {run: [(a, b) for a, b in joined((n, n) for n in numbers)] for run, numbers in by_run.items() if numbers}


def document_of(work: Work, spec: Spec, task: Task, fake_suffix: str) -> dict[str, Any]:
    """A record does not say which of a job's files holds which lumis, so each file is listed with all of them."""
    is_generator = task.type is TaskType.PRODUCTION or not work.files
    names = (f"{FAKE_FILE}-{fake_suffix}",) if is_generator else work.files
    share, extra = divmod(work.events or 0, len(names))
    first_event = (work.first_event or 0) if is_generator else (work.first_event or 1) - 1
    common: dict[str, Any] = {
        "size": 0,
        "first_event": first_event if task.algorithm == "EventBased" else 0,
        "last_event": 0,
        "merged": not is_generator and not any("/unmerged/" in name for name in names),
        "id": None,
        "checksums": {},
        "parents": [],
        "locations": list(work.locations or spec.value("SiteWhitelist", ())),
        "runs": [
            {"run_number": int(run), "lumis": [lumi for first, last in ranges for lumi in range(first, last + 1)]}
            for run, ranges in work.lumis.items()
        ],
    }
    return {
        "collection_name": spec.name,
        "collection_type": "ACDC.CollectionTypes.DataCollection",
        "fileset_name": task.path,
        "acdc_version": 2,
        "files": {name: {"lfn": name, "events": share + (n < extra), **common} for n, name in enumerate(names)},
    }
