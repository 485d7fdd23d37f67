"""This catalogue asks DBS for a dataset's files, one block at a time, and only for the blocks that are wanted."""

from collections import defaultdict
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
from msgspec import Struct

from reqmgr.agent.errors import Outage, Unrunnable
from reqmgr.agent.inputs.files import InputFile
from reqmgr.agent.inputs.selection import Selection
from reqmgr.model.attempt import Count, Lumis
from reqmgr.model.lumis import LumiSet
from reqmgr.model.parameters import PARAMETERS

_TIMEOUT_S = 300
# DBS gives the valid files only of datasets with these access types.
_USABLE_ACCESS_TYPES = ("VALID", "PRODUCTION")
# All simulated events are in run 1, and DBS refuses some queries for it.
_SIMULATED_RUN = 1
_LASTING_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)

Row = TypeVar("Row")


class _DatasetRow(Struct):
    """This is a row of the call `datasets`."""

    dataset_access_type: str


class _BlockRow(Struct):
    """This is a row of the call `blocks`."""

    block_name: str


class _FileRow(Struct):
    """This is a row of the call `files`."""

    logical_file_name: str
    event_count: Count
    file_size: int


class _LumiRow(Struct, gc=False):
    """This is a row of the call `filelumis`.

    Older servers give one for each file and run, and newer ones for each lumi.
    """

    logical_file_name: str
    run_num: Count
    lumi_section_num: Count | list[Count]


class Dbs:
    """The agent contacts only the readers that its own settings list. A request's DbsUrl chooses among them."""

    def __init__(self, urls: tuple[str, ...], certificate: Path | None) -> None:
        self._urls = urls
        self._certificate = certificate

    def files(self, selection: Selection) -> Iterator[InputFile]:
        """Yield the valid files of every block that may hold wanted lumis."""
        with requests.Session() as session:
            if self._certificate:
                session.cert = str(self._certificate)
            reader = _Reader(session, self._choose_url(selection.dbs_url))
            reader.check_dataset(selection.dataset)
            for block in reader.blocks(selection):
                yield from reader.files_of_block(block)

    def _choose_url(self, requested: str | None) -> str:
        """Return the listed reader that a request names. The default DbsUrl, if it is not listed, means the first."""
        wanted = (requested or PARAMETERS["DbsUrl"].default).rstrip("/")
        for url in self._urls:
            if _without_login(url) == wanted:
                return url
        if requested is None:
            return self._urls[0]
        raise Unrunnable(f"the request's DbsUrl is {requested}, which the agent's setting `dbs_url` does not list")


class _Reader:
    """This class makes the calls to one DBS reader."""

    def __init__(self, session: requests.Session, url: str) -> None:
        self._session = session
        self._url = url
        self._name = f"DBS at {_without_login(url)}"

    def check_dataset(self, dataset: str) -> None:
        rows = self._get("datasets", list[_DatasetRow], dataset=dataset, dataset_access_type="*", detail="true")
        if not rows:
            raise Unrunnable(f"{self._name} has no dataset {dataset}")
        access_type = rows[0].dataset_access_type
        if access_type not in _USABLE_ACCESS_TYPES:
            raise Unrunnable(f"{self._name} lists {dataset} as {access_type}, so none of its files counts as valid")

    def blocks(self, selection: Selection) -> list[str]:
        if selection.runs is None or _SIMULATED_RUN in selection.runs:
            rows = self._get("blocks", list[_BlockRow], dataset=selection.dataset)
        else:
            rows = []
            for run in sorted(selection.runs):
                rows += self._get("blocks", list[_BlockRow], dataset=selection.dataset, run_num=str(run))
        return sorted({row.block_name for row in rows if selection.wants_block(row.block_name)})

    def files_of_block(self, block: str) -> Iterator[InputFile]:
        # In this order, a file that joins an open block between the two calls does not seem to lack lumis.
        rows = self._get("files", list[_FileRow], block_name=block, detail="true", validFileOnly="1")
        lumis_by_file = self._lumis_by_file(block)
        for row in rows:
            lfn = row.logical_file_name
            if lfn in lumis_by_file:
                yield InputFile(lfn, row.event_count, lumis_by_file[lfn], max(row.file_size, 0), block=block)
            elif row.event_count:
                advice = "invalidate the file, or put its block on the BlockBlacklist of a clone"
                raise Unrunnable(f"{self._name} gives no lumis for the {row.event_count} events of {lfn}; {advice}")

    def _lumis_by_file(self, block: str) -> dict[str, LumiSet]:
        masks: defaultdict[str, Lumis] = defaultdict(dict)
        for row in self._get("filelumis", list[_LumiRow], block_name=block, validFileOnly="1"):
            numbers = row.lumi_section_num
            if isinstance(numbers, int):
                numbers = [numbers]
            for number in numbers:
                masks[row.logical_file_name].setdefault(str(row.run_num), []).append((number, number))
        return {lfn: LumiSet.of(mask) for lfn, mask in masks.items()}

    def _get(self, call: str, rows: type[list[Row]], **query: str) -> list[Row]:
        headers = {"Accept": "application/json"}
        try:
            response = self._session.get(f"{self._url}/{call}", params=query, headers=headers, timeout=_TIMEOUT_S)
        except OSError as error:
            raise Outage(f"{self._name} cannot be reached ({type(error).__name__})") from None
        if response.status_code in _LASTING_REFUSALS:
            raise Unrunnable(f"{self._name} refuses `{call}` with HTTP {response.status_code}: {response.text[:300]}")
        if not response.ok:
            raise Outage(f"{self._name} answers HTTP {response.status_code}")
        try:
            return msgspec.json.decode(response.content, type=rows)
        except msgspec.ValidationError as error:
            raise Unrunnable(f"{self._name} answers `{call}` with rows that the agent cannot use: {error}") from None
        except msgspec.DecodeError:
            raise Outage(f"{self._name} does not answer with JSON") from None


def _without_login(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
