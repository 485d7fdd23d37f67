"""What a task has to run: events to generate, a dataset, its parent's outputs, or the work that is missing."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from reqmgr.agent.catalogues import Catalogue
from reqmgr.agent.documents import LUMIS, TEXT, WHOLE, check
from reqmgr.agent.errors import Unrunnable
from reqmgr.agent.splitting import split_files, split_generation
from reqmgr.agent.work import InputFile, Lumis, Slice, Work, event_range, left_over, named_by, united, within
from reqmgr.client import Client
from reqmgr.model.problems import Invalid

Spec = dict[str, Any]
Task = dict[str, Any]
Output = dict[str, Any]

_GENERATED_RUN = "1"
_OUTPUT_FIELDS = {
    **dict.fromkeys(("step", "module", "lfn", "path"), TEXT),
    "size": WHOLE,
    "events": WHOLE,
    "lumis": LUMIS,
}
_OUTPUT = {"properties": _OUTPUT_FIELDS, "required": [*_OUTPUT_FIELDS]}


@dataclass(frozen=True)
class TaskInput:
    slices: list[Slice] = field(default_factory=list)
    generated: list[Work] = field(default_factory=list)

    def split(self, task: Task, taken: list[Work]) -> Iterator[Work]:
        """The work of new jobs, which is everything that no job has been given yet."""
        if not self.generated:
            return split_files(left_over(self.slices, taken), task["splitting"])
        # The service fixes a generator's job size when the request is acquired, so the same jobs come out every time.
        begun = {work.get("first_event") for work in taken}
        works = split_generation(self.generated, task["splitting"])
        return (work for work in works if work["first_event"] not in begun)


def first_input(client: Client, catalogue: Catalogue, spec: Spec) -> TaskInput:
    task = spec["tasks"][0]
    if spec["recovery"]:
        return _missing_input(client, catalogue, spec)
    if generation := task["input"]["generation"]:
        lumis = {_GENERATED_RUN: [[generation["first_lumi"]] * 2]}
        whole = {"lumis": lumis, "first_event": generation["first_event"], "events": generation["total_events"]}
        return TaskInput(generated=[whole])
    dataset = task["input"]["dataset"]
    files = catalogue(dataset["name"])
    if not files:
        raise Unrunnable(f"the agent's settings (`files` or `dbs_url`) give no files for {dataset['name']}")
    slices = _masked((Slice(file, _chosen_lumis(file, dataset)) for file in files), spec, task)
    if not slices:
        raise Unrunnable(f"the request's run, block and lumi lists leave nothing of {dataset['name']}")
    return TaskInput(slices)


def known_jobs(client: Client, name: str, task: str | None = None, verdict: str | None = None) -> list[dict[str, Any]]:
    """The jobs that the service has heard of. It takes any outputs, but later tasks can read only ours."""
    jobs = client.jobs(name, task, verdict)
    for job in jobs:
        for output in job["last_attempt"].get("outputs") or ():
            try:
                check(output, _OUTPUT, f"an output of {job['task']} job {job['job']} of {name}")
            except Invalid as error:
                raise Unrunnable(f"this agent cannot read {error}") from None
    return jobs


def later_input(spec: Spec, task: Task, outputs_of_parent: Iterable[Output]) -> TaskInput:
    wanted = task["input"]["step"], task["input"]["module"]
    files = (InputFile.written_as(each) for each in outputs_of_parent if (each["step"], each["module"]) == wanted)
    return TaskInput(_masked((Slice(file, file.lumis) for file in files), spec, task))


def _chosen_lumis(file: InputFile, dataset: Mapping[str, Any]) -> Lumis:
    def allows(kind: str, value: object) -> bool:
        return value in (dataset[f"{kind}_whitelist"] or [value]) and value not in dataset[f"{kind}_blacklist"]

    return {
        run: ranges for run, ranges in file.lumis.items() if allows("run", int(run)) and allows("block", file.block)
    }


def _masked(slices: Iterable[Slice], spec: Spec, task: Task) -> list[Slice]:
    if mask := spec["lumi_masks"].get(task["input"]["lumi_mask"]):
        slices = (replace(part, lumis=within(part.lumis, mask)) for part in slices)
    return [part for part in slices if part.lumis]


def _missing_input(client: Client, catalogue: Catalogue, spec: Spec) -> TaskInput:
    pieces, task = client.missing_work(spec["name"]), spec["tasks"][0]
    if not pieces:
        recovery = spec["recovery"]
        raise Unrunnable(f"no failed work is recorded for {recovery['task_path']} in {recovery['collection']}")
    if task["type"] == "Production":
        if not all(event_range(piece) and piece["lumis"] for piece in pieces):
            raise Unrunnable("some of the failed work does not say which events and lumis it was to generate")
        return TaskInput(generated=pieces)
    files = {file.lfn: file for file in _files_read_before(client, catalogue, spec)}
    files |= _files_as_told_by([piece for piece in pieces if not files.keys() >= set(piece["files"])], files)
    return TaskInput(named_by(pieces, files))


def _files_read_before(client: Client, catalogue: Catalogue, spec: Spec) -> list[InputFile]:
    """The input that a resubmission's first task had, in the ancestor where it was not yet the first."""
    task, name = spec["tasks"][0], spec["tasks"][0]["name"]
    if dataset := task["input"]["dataset"]:
        return catalogue(dataset["name"])
    while not task["parent"] and spec["recovery"]:
        spec = client.spec(spec["recovery"]["parent"])
        task = next(each for each in spec["tasks"] if each["name"] == name)
    jobs = known_jobs(client, spec["name"], task["parent"], "succeeded") if task["parent"] else []
    return [InputFile.written_as(output) for job in jobs for output in job["last_attempt"].get("outputs") or ()]


def _files_as_told_by(pieces: list[Work], known: Mapping[str, InputFile]) -> dict[str, InputFile]:
    """Files that another kind of agent wrote or read, of which there is only the record of failure."""
    told: dict[str, InputFile] = {}
    for piece in pieces:
        span = event_range(piece)
        for lfn in (lfn for lfn in piece["files"] if lfn not in known):
            if not piece["lumis"]:
                raise Unrunnable(f"neither the failed work nor the agent's catalogue gives the lumis of {lfn}")
            before = told.get(lfn, InputFile(lfn, 0, {}, sites=tuple(piece["locations"])))
            events = (
                max(before.events, span[1]) if span else before.events + (piece["events"] or 0) // len(piece["files"])
            )
            told[lfn] = replace(before, events=events, lumis=united([before.lumis, piece["lumis"]]))
    return told
