"""What really happens: which events are in which file, and which files are in which dataset."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple


class Events(NamedTuple):
    """Some events of one lumi, which always stay together. A lumi may have several such parts."""

    run: int
    lumi: int
    first: int
    count: int


@dataclass
class File:
    lfn: str
    events: list[Events]
    request: str | None = None
    task: str | None = None
    step: str | None = None
    module: str | None = None
    dataset: str | None = None  # Only a merged file has one.
    is_valid: bool = True


class Input(NamedTuple):
    """Events to be read from a file. A generator has no file."""

    lfn: str | None
    events: Events


@dataclass(eq=False)
class Job:
    name: str
    task: dict
    inputs: list[Input]
    attempts: int = 0

    @property
    def events(self):
        return [each.events for each in self.inputs]


def lumis_of(events):
    return {(each.run, each.lumi) for each in events}


def as_mask(events):
    mask = defaultdict(list)
    for run, lumi in sorted(lumis_of(events)):
        mask[str(run)].append([lumi, lumi])
    return dict(mask)


def lumis_in_mask(mask):
    lumis = set()
    for run, ranges in mask.items():
        for first, last in ranges:
            lumis.update((int(run), lumi) for lumi in range(first, last + 1))
    return lumis


def cuts_by(task):
    """Return what a task's splitting algorithm never divides between jobs."""
    algorithm = task["splitting"]["algorithm"]
    if task["type"] == "Production" or algorithm.endswith("LumiBased") or algorithm == "Harvest":
        return "lumis"
    return "events" if algorithm == "EventBased" else "files"


def generated(first_lumi, first_event, count, events_per_lumi):
    """Return what a generator makes when it is told where to start."""
    starts = range(0, count, events_per_lumi)
    return [
        Input(None, Events(1, first_lumi + number, first_event + start, min(events_per_lumi, count - start)))
        for number, start in enumerate(starts)
    ]


class Grid:
    """The files of one family."""

    def __init__(self, spec, chance, splits_lumis):
        self.files = {}
        self.harvested = defaultdict(set)  # The events, by request.
        top = spec["tasks"][0]
        if generation := top["input"]["generation"]:
            self.input = generated(1, 1, generation["total_events"], top["splitting"]["events_per_lumi"])
        else:
            self.input = list(self._invent_dataset(chance, splits_lumis))
        self.events = {each.events for each in self.input}
        self.lumis = lumis_of(self.events)

    def _invent_dataset(self, chance, splits_lumis):
        """Each lumi has two parts. With `splits_lumis`, a file may end between them."""
        lumis = [(1, 1), (1, 2), (1, 3), (1, 5), (1, 6), (2, 1), (2, 2), (2, 7)]
        file = None
        for run, lumi in lumis[: chance.randint(4, len(lumis))]:
            for first in (1, 11):
                may_end = first == 1 or splits_lumis
                if file is None or (may_end and chance.random() < 0.4):
                    file = File(f"/store/data/input/{len(self.files)}.root", [])
                    self.files[file.lfn] = file
                file.events.append(Events(run, lumi, first, 10))
                yield Input(file.lfn, file.events[-1])

    def read(self, lfn):
        return [Input(lfn, events) for events in self.files[lfn].events]

    def merged_files(self):
        return [file for file in self.files.values() if file.dataset and file.is_valid]

    def content_of(self, dataset):
        """Return how often each part of each lumi is in a dataset."""
        return Counter(events for file in self.merged_files() if file.dataset == dataset for events in file.events)

    def invalidate(self, request):
        """The files stay readable, as they do until somebody deletes them."""
        self.harvested.pop(request, None)
        for file in self.files.values():
            if file.request == request:
                file.is_valid = False


class Execution:
    """The jobs of one request, whichever agent runs them."""

    def __init__(self, grid, spec, inputs, chance):
        self.name = spec["name"]
        self.tasks = {task["name"]: task for task in spec["tasks"] if task["type"] not in ("Cleanup", "LogCollect")}
        self.jobs = []  # These have been cut, and have not yet succeeded or failed for good.
        self._waiting = {task: [] for task in self.tasks}
        self._waiting[spec["tasks"][0]["name"]] = sorted(inputs, key=lambda each: each.events)
        self._grid = grid
        self._chance = chance
        self._job_count = 0
        self._is_resubmission = spec["recovery"] is not None
        self.files_read = set()  # By the jobs that have succeeded. A generator's have read None.

    def cut_jobs(self):
        """Make jobs of all the input that waits."""
        for name, inputs in self._waiting.items():
            while inputs:
                taken = self._take(self.tasks[name], inputs)
                inputs[:] = [each for each in inputs if each not in taken]
                self._job_count += 1
                self.jobs.append(Job(str(self._job_count), self.tasks[name], taken))

    def _take(self, task, inputs):
        # A resubmission cuts the jobs that have failed into smaller ones.
        size = self._chance.randint(1, 2 if self._is_resubmission and task["parent"] is None else 4)
        if cuts_by(task) == "files":
            files = list(dict.fromkeys(each.lfn for each in inputs))[:size]
            return [each for each in inputs if each.lfn in files]
        if cuts_by(task) == "lumis" and task["type"] != "Production":
            lumis = sorted(lumis_of(each.events for each in inputs))[:size]
            return [each for each in inputs if (each.events.run, each.events.lumi) in lumis]
        # These jobs take an unbroken range of events.
        source = self._grid.read(inputs[0].lfn) if inputs[0].lfn else self._grid.input
        assert inputs[0] in source, f"{self.name} was told to generate {inputs[0].events}, which is misnumbered"
        taken = []
        for each in source[source.index(inputs[0]) :][:size]:
            if each not in inputs:
                break
            taken.append(each)
        return taken

    def files_written_by(self, job):
        files = []
        is_merge = job.task["type"] == "Merge"
        for step in job.task["steps"]:
            for output in step["outputs"]:
                lfn = f"{output['lfn_base']}/{self.name}/{job.name}-{job.attempts}-{output['module']}.root"
                dataset = output["dataset"] if is_merge else None
                files.append(
                    File(lfn, job.events, self.name, job.task["name"], step["name"], output["module"], dataset)
                )
        return files

    def succeed(self, job, files):
        """Publish a job's files, and pass them on to the tasks that read them."""
        self.jobs.remove(job)
        self.files_read.update(each.lfn for each in job.inputs)
        if job.task["type"] == "Harvesting":
            self._grid.harvested[self.name].update(job.events)
        for file in files:
            self._grid.files[file.lfn] = file
            for name in job.task["children"]:
                if name in self.tasks and _reads(self.tasks[name], file):
                    self._waiting[name] += self._grid.read(file.lfn)

    def give_up(self, job):
        self.jobs.remove(job)

    def on_its_way(self, tasks):
        """Return the events that wait for one of these tasks, or are in one of their jobs."""
        events = [each for job in self.jobs if job.task["name"] in tasks for each in job.events]
        return {*events, *(each.events for task in tasks for each in self._waiting.get(task, ()))}

    def files_for(self, task):
        """Return the files of this request that one of its tasks reads."""
        return [file for file in self._grid.files.values() if file.request == self.name and _reads(task, file)]


def _reads(task, file):
    return (file.task, file.step, file.module) == (task["parent"], task["input"]["step"], task["input"]["module"])
