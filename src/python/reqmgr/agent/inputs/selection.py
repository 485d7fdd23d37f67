"""A selection is the part of a dataset that a request wants, so that a catalogue need fetch and keep no more."""

from collections.abc import Iterator
from typing import Protocol

from reqmgr.agent.inputs.files import InputFile
from reqmgr.model.lumis import LumiSet
from reqmgr.model.published import DatasetInput


class Selection:
    """This class applies a request's run, block and lumi lists."""

    def __init__(self, dataset: DatasetInput, mask: LumiSet | None, dbs_url: str | None) -> None:
        self.dataset = dataset.name
        self.dbs_url = dbs_url  # It is None if the request has the default DbsUrl.
        self._mask = mask
        self._block_whitelist = frozenset(dataset.block_whitelist)
        self._block_blacklist = frozenset(dataset.block_blacklist)
        self._run_blacklist = frozenset(dataset.run_blacklist)

        # These are the only runs that can be wanted. It is None where any run can be.
        self.runs: frozenset[int] | None = None
        if dataset.run_whitelist:
            self.runs = frozenset(dataset.run_whitelist) - self._run_blacklist
        if mask is not None:
            self.runs = frozenset(run for run in map(int, mask.mask()) if self._wants_run(run))

    def wants_block(self, block: str | None) -> bool:
        """Return whether the block lists allow a block."""
        if self._block_whitelist and block not in self._block_whitelist:
            return False
        return block not in self._block_blacklist

    def lumis_of(self, file: InputFile) -> LumiSet:
        """Return the lumis of a file that are wanted."""
        if not self.wants_block(file.block):
            return LumiSet()
        lumis = LumiSet.of({run: ranges for run, ranges in file.lumis.mask().items() if self._wants_run(int(run))})
        if self._mask is None:
            return lumis
        return lumis & self._mask

    def _wants_run(self, run: int) -> bool:
        if self.runs is not None and run not in self.runs:
            return False
        return run not in self._run_blacklist


class Catalogue(Protocol):
    """A catalogue lists the files of datasets."""

    def files(self, selection: Selection) -> Iterator[InputFile]:
        """Yield the files of the selected dataset. It may leave out any that are not wanted.

        Raise `Unrunnable` if the catalogue cannot list the dataset, and `Outage` if it cannot do so now.
        """
