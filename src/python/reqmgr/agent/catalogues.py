"""Where the files of a dataset are listed: in a JSON file, or in DBS."""

from collections import Counter, defaultdict
from collections.abc import Callable
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import requests

from reqmgr.agent.documents import LUMIS, TEXT, TEXTS, WHOLE, closed_object, read
from reqmgr.agent.errors import Outage
from reqmgr.agent.settings import AgentSettings
from reqmgr.agent.work import InputFile, Lumis, count, united
from reqmgr.model.problems import Invalid, Problem, refuse
from reqmgr.schemas.json_input import parse_json

Catalogue = Callable[[str], list[InputFile]]  # Empty for a dataset that it does not know.

MOST_LUMIS_IN_A_FILE = 1_000_000
_FILE = closed_object(
    "lfn",
    "events",
    "lumis",
    lfn={**TEXT, "maxLength": 2000},
    events=WHOLE,
    lumis={**LUMIS, "minProperties": 1},
    size=WHOLE,
    path=TEXT,
    block=TEXT,
    sites=TEXTS,
)
_FILE_LIST = {"type": "object", "additionalProperties": {"type": "array", "items": _FILE}}


def open_catalogue(settings: AgentSettings) -> Catalogue:
    if settings.dbs_url:
        return Dbs(settings.dbs_url, settings.dbs_certificate).files
    if settings.files:
        return FileList(settings.files).files
    if settings.is_example:
        # The example payload opens no input, so the same invented files can stand in for any dataset.
        (examples,) = read_file_list(files("reqmgr.etc") / "agent" / "files.json").values()
        return lambda dataset: examples
    return lambda dataset: []


class FileList:
    """Read again for each request, so that datasets can be added while the agent runs."""

    def __init__(self, path: Path) -> None:
        self._path = path
        read_file_list(path)

    def files(self, dataset: str) -> list[InputFile]:
        try:
            return read_file_list(self._path).get(dataset, [])
        except Invalid as error:
            raise Outage(str(error)) from None


def read_file_list(path: Traversable) -> dict[str, list[InputFile]]:
    try:
        listed = parse_json(path.read_bytes())
    except (OSError, Invalid) as error:
        raise Invalid(Problem(str(path), "malformed", str(error))) from None
    listed = read(listed, _FILE_LIST, str(path))
    for entries in listed.values():
        uses = Counter(entry["lfn"] for entry in entries)
        faults = ((entry["lfn"], _fault_of(entry, uses[entry["lfn"]])) for entry in entries)
        refuse(Problem(f"{path} {lfn}", "invalid", fault) for lfn, fault in faults if fault)
    folder = Path(str(path)).parent
    return {dataset.strip(): [_listed_file(entry, folder) for entry in entries] for dataset, entries in listed.items()}


def _fault_of(entry: dict[str, Any], uses: int) -> str | None:
    if uses > 1:
        return "it is listed twice"
    if any(first > last for ranges in entry["lumis"].values() for first, last in ranges):
        return "a lumi range ends before it begins"
    if count(entry["lumis"]) > MOST_LUMIS_IN_A_FILE:
        return f"it is past the limit of {MOST_LUMIS_IN_A_FILE} lumis in a file"
    return None


def _listed_file(entry: dict[str, Any], folder: Path) -> InputFile:
    path = str(folder / entry["path"]) if "path" in entry else None
    size, sites = entry.get("size", 0), tuple(sorted(entry.get("sites", ())))
    return InputFile(entry["lfn"], entry["events"], united([entry["lumis"]]), size, path, entry.get("block"), sites)


class Dbs:
    def __init__(self, url: str, certificate: Path | None) -> None:
        self._url, self._session = url.rstrip("/"), requests.Session()
        self._session.cert = str(certificate) if certificate else None

    def files(self, dataset: str) -> list[InputFile]:
        try:
            return self._files(dataset)
        except (requests.RequestException, KeyError, TypeError) as error:
            raise Outage(f"DBS at {self._url} gave no usable answer: {error!r}") from None

    def _files(self, dataset: str) -> list[InputFile]:
        rows = self._get("files", dataset=dataset, detail="true")
        lumis: defaultdict[str, list[Lumis]] = defaultdict(list)
        for block in dict.fromkeys(row["block_name"] for row in rows):
            for row in self._get("filelumis", block_name=block):
                # Older servers give a row for each file and run, newer ones for each lumi.
                numbers = row["lumi_section_num"]
                ranges = [[number, number] for number in (numbers if isinstance(numbers, list) else [numbers])]
                lumis[row["logical_file_name"]].append({str(row["run_num"]): ranges})
        lumis.default_factory = None  # A file without lumis must not pass unseen.
        return [
            InputFile(lfn, row["event_count"], united(lumis[lfn]), row["file_size"], block=row["block_name"])
            for row in rows
            for lfn in [row["logical_file_name"]]
        ]

    def _get(self, call: str, **query: str) -> Any:
        parameters = {**query, "validFileOnly": "1"}
        response = self._session.get(
            f"{self._url}/{call}", params=parameters, headers={"Accept": "application/json"}, timeout=300
        )
        response.raise_for_status()
        return response.json()
