"""A task runs on events to generate, a dataset, its parent task's outputs, or the work that a family is missing."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import msgspec

from reqmgr.agent.errors import NothingToRun, Unrunnable
from reqmgr.agent.inputs.dbs import Dbs
from reqmgr.agent.inputs.family import Family
from reqmgr.agent.inputs.file_list import ExampleFiles, FileList
from reqmgr.agent.inputs.files import InputFile, Slice, event_range, slices_for
from reqmgr.agent.inputs.selection import Catalogue, Selection
from reqmgr.agent.inputs.splitting import InputToSplit
from reqmgr.agent.settings import AgentSettings
from reqmgr.client import Client
from reqmgr.model.attempt import OutputFile, Work
from reqmgr.model.lumis import LumiSet
from reqmgr.model.published import DatasetInput, Generation, PublishedSpec, PublishedTask, TaskType

_GENERATED_RUN = "1"


def open_catalogue(settings: AgentSettings) -> Catalogue | None:
    """Return the catalogue that the settings name. A real command is never given invented files."""
    if settings.dbs_url:
        return Dbs(settings.dbs_url, settings.dbs_certificate)
    if settings.files:
        return FileList(settings.files)
    if settings.is_example:
        return ExampleFiles()
    return None


def later_input(spec: PublishedSpec, task: PublishedTask, outputs_of_parent: Iterable[OutputFile]) -> InputToSplit:
    """Return the input of a task that reads what its parent task wrote."""
    mask = _lumi_mask(spec, task)
    slices = []
    for output in outputs_of_parent:
        if output.step == task.input.step and output.module == task.input.module:
            file = InputFile.from_output(output)
            slices.append(Slice(file, file.lumis if mask is None else file.lumis & mask))
    return InputToSplit([part for part in slices if part.lumis])


class InputFinder:
    """This class finds the input of a request's first task. That can take minutes, so another thread may cancel it."""

    def __init__(self, client: Client, catalogue: Catalogue | None, spec: PublishedSpec) -> None:
        self._client = client
        self._catalogue = catalogue
        self._spec = spec
        self._task = spec.tasks[0]
        self.cancelled = threading.Event()

    def find(self) -> InputToSplit:
        """Return the input, or raise `Unrunnable` or `Outage`."""
        if self._spec.recovery:
            return self._missing_work()
        if self._task.input.generation:
            return _events_to_generate(self._task.input.generation)
        dataset = self._task.input.dataset
        assert dataset
        slices = list(self._look_up(dataset, _lumi_mask(self._spec, self._task)))
        if not slices:
            lists = "the request's run, block and lumi lists"
            raise Unrunnable(f"{lists} leave nothing of {dataset.name} as the agent's catalogue lists it")
        return InputToSplit(slices)

    def _look_up(self, dataset: DatasetInput, mask: LumiSet | None) -> Iterator[Slice]:
        if self._catalogue is None:
            raise Unrunnable(f"the agent's settings have neither `files` nor `dbs_url`, so no files for {dataset.name}")
        selection = Selection(dataset, mask, self._spec.dbs_url)
        for file in self._catalogue.files(selection):
            if self.cancelled.is_set():
                raise Unrunnable("the search for its input was cancelled")
            if lumis := selection.lumis_of(file):
                yield Slice(file, lumis)

    def _missing_work(self) -> InputToSplit:
        pieces = msgspec.convert(self._client.missing_work(self._spec.name), list[Work])
        if not pieces:
            recovery = self._spec.recovery
            assert recovery
            raise NothingToRun(f"no failed work is recorded for {recovery.task_path} in {recovery.collection}")
        if self._task.type is TaskType.PRODUCTION:
            if not all(event_range(piece) and piece.lumis for piece in pieces):
                raise NothingToRun("some of the failed work does not say which events and lumis it was to generate")
            return InputToSplit(generated=pieces)

        files = {file.lfn: file for file in self._files_named_by(pieces)}
        files |= _describe_unknown_files(pieces, files)
        return InputToSplit(slices_for(pieces, files))

    def _files_named_by(self, pieces: list[Work]) -> list[InputFile]:
        """Return the files of the pieces that the catalogue or the family's attempt records know."""
        lfns = {lfn for piece in pieces for lfn in piece.files}
        if dataset := self._task.input.dataset:
            if self._catalogue is None:
                return []
            mask = None
            if all(piece.lumis for piece in pieces):
                mask = LumiSet.of(*(piece.lumis for piece in pieces))
            return [part.file for part in self._look_up(dataset, mask) if part.file.lfn in lfns]

        family = Family(self._client, self._spec)
        parent = family.tasks[self._task.name].parent
        if parent is None:
            return []
        return [InputFile.from_output(output) for output in family.outputs_of(parent, lfns)]


def _lumi_mask(spec: PublishedSpec, task: PublishedTask) -> LumiSet | None:
    if task.input.lumi_mask is None:
        return None
    return LumiSet.of(spec.lumi_masks[task.input.lumi_mask])


def _events_to_generate(generation: Generation) -> InputToSplit:
    first_lumi = {_GENERATED_RUN: [(generation.first_lumi, generation.first_lumi)]}
    whole = Work(lumis=first_lumi, first_event=generation.first_event, events=generation.total_events)
    return InputToSplit(generated=[whole])


def _describe_unknown_files(pieces: list[Work], known: Mapping[str, InputFile]) -> dict[str, InputFile]:
    """Describe files from the failed work alone. Another kind of agent, such as WMCore's, wrote or read them."""
    files: dict[str, InputFile] = {}
    for piece in pieces:
        for lfn in piece.files:
            if lfn in known:
                continue
            if not piece.lumis:
                raise Unrunnable(f"neither the failed work nor the agent's catalogue gives the lumis of {lfn}")
            file = files.get(lfn, InputFile(lfn, 0, LumiSet(), sites=piece.locations))
            if span := event_range(piece):
                events = max(file.events, span[1])
            else:
                events = file.events + (piece.events or 0) // len(piece.files)
            files[lfn] = replace(file, events=events, lumis=file.lumis | LumiSet.of(piece.lumis))
    return files
