"""This module reads from CouchDB a page at a time.

CouchDB limits a page by its number of rows, and a row may take megabytes.
"""

from collections.abc import Callable
from typing import TypeVar

from reqmgr.store.couch.connection import TooLong

Page = TypeVar("Page")

PAGE_BYTES = 2**22


class Pages:
    """This class finds how many rows fit into a page, by asking for fewer whenever a reply is too long."""

    def __init__(self, most_rows: int) -> None:
        self._most_rows = most_rows
        self._rows = most_rows

    def read(self, ask: Callable[[int, int | None], Page]) -> tuple[Page, int]:
        """Return the next page, and how many rows were asked for. `ask` takes that number, and the most bytes."""
        while True:
            rows = self._rows
            try:
                page = ask(rows, PAGE_BYTES if rows > 1 else None)
            except TooLong:
                self._rows = max(1, rows // 4)
            else:
                self._rows = min(self._most_rows, rows + 1 + rows // 8)  # The large rows may be over.
                return page, rows
