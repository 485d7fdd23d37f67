"""These catalogues read the files of each dataset from a JSON file."""

from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

from msgspec import Struct

from reqmgr.agent.documents import LUMIS, TEXT, WHOLE, closed_object, read_document
from reqmgr.agent.errors import Outage, Unrunnable
from reqmgr.agent.inputs.files import InputFile
from reqmgr.agent.inputs.selection import Selection
from reqmgr.model.attempt import Lumis
from reqmgr.model.lumis import LumiSet, lumi_count
from reqmgr.model.problems import Invalid, Problem

MOST_LUMIS_IN_A_FILE = 1_000_000

_ENTRY_SCHEMA = closed_object(
    "lfn",
    "events",
    "lumis",
    lfn={**TEXT, "maxLength": 2000},
    events=WHOLE,
    lumis={**LUMIS, "minProperties": 1},
    size=WHOLE,
    path=TEXT,
    block=TEXT,
    sites={"type": "array", "items": TEXT},
)
_SCHEMA = {"type": "object", "additionalProperties": {"type": "array", "items": _ENTRY_SCHEMA}}


class _Entry(Struct):
    """This is one file, as the list gives it."""

    lfn: str
    events: int
    lumis: Lumis
    size: int = 0
    path: str | None = None
    block: str | None = None
    sites: tuple[str, ...] = ()


class FileList:
    """The list is read again for each request, so that datasets can be added while the agent runs."""

    def __init__(self, path: Path) -> None:
        self._path = path
        read_file_list(path)  # A list that is broken from the start stops the agent before it claims anything.

    def files(self, selection: Selection) -> Iterator[InputFile]:
        """Yield every listed file of the dataset."""
        try:
            files = read_file_list(self._path).get(selection.dataset)
        except Invalid as error:
            raise Outage(str(error)) from None
        if not files:
            raise Unrunnable(f"the agent's file list {self._path} has no files for {selection.dataset}")
        yield from files


class ExampleFiles:
    """The example payload opens no input, so the same invented files stand in for any dataset."""

    def files(self, selection: Selection) -> Iterator[InputFile]:
        """Yield the invented files."""
        for files in read_file_list(resources.files("reqmgr.etc") / "agent" / "files.json").values():
            yield from files


def read_file_list(path: Traversable) -> dict[str, list[InputFile]]:
    """Return the files of each dataset in a file list, or raise `Invalid`."""
    try:
        listed = read_document(path.read_bytes(), _SCHEMA, dict[str, list[_Entry]])
        folder = Path(str(path)).parent
        return {dataset.strip(): _to_files(entries, folder) for dataset, entries in listed.items()}
    except (OSError, Invalid) as error:
        raise Invalid(Problem(str(path), "invalid", str(error))) from None


def _to_files(entries: list[_Entry], folder: Path) -> list[InputFile]:
    files: dict[str, InputFile] = {}
    for entry in entries:
        if entry.lfn in files:
            raise Invalid(Problem(entry.lfn, "invalid", "it is listed twice"))
        _check_lumis(entry)
        files[entry.lfn] = InputFile(
            lfn=entry.lfn,
            events=entry.events,
            lumis=LumiSet.of(entry.lumis),
            size=entry.size,
            path=str(folder / entry.path) if entry.path else None,
            block=entry.block,
            sites=tuple(sorted(entry.sites)),
        )
    return list(files.values())


def _check_lumis(entry: _Entry) -> None:
    for ranges in entry.lumis.values():
        if any(first > last for first, last in ranges):
            raise Invalid(Problem(entry.lfn, "invalid", "a lumi range ends before it begins"))
    if lumi_count(entry.lumis) > MOST_LUMIS_IN_A_FILE:
        raise Invalid(Problem(entry.lfn, "invalid", f"it is past the limit of {MOST_LUMIS_IN_A_FILE} lumis in a file"))
