"""This module puts together the reply to a write on many requests.

It stays small, since it sums up each field's changes in one row.
"""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import msgspec

from reqmgr.model.replies.writes import (
    BulkRow,
    ChangeRow,
    FieldDigest,
    LeftOut,
    ProblemRow,
    ValuesDigest,
    WarningDigest,
    WriteReply,
)

_MOST_ROWS = 1000  # A reply lists this many changes one by one, and as many warnings.
_MOST_BYTES_OF_ROWS = 2**19
_MOST_EXAMPLES = 5
_LONGEST_EXAMPLE = 200
_MOST_KINDS_OF_WARNING = 100

Row = TypeVar("Row", bound=Mapping[str, Any])


class BulkReply:
    """This class joins the replies to the parts of a write, in memory that does not grow with the values."""

    def __init__(self) -> None:
        self._result: list[BulkRow] = []
        self._errors: _FirstRows[ProblemRow] = _FirstRows()
        self._changes: _FirstRows[ChangeRow] = _FirstRows()
        self._warnings: _FirstRows[ProblemRow] = _FirstRows()
        self._fields: dict[str, _FieldChanges] = {}
        self._kinds_of_warning: dict[tuple[str, str], _KindOfWarning] = {}

    def add(self, part: WriteReply) -> None:
        """Take in the reply to one part."""
        for row in part["result"]:
            self._add_result(row)
        for change in part.get("changes", ()):
            self._changes.offer(change)
            field = change["field"].rpartition(".")[2]  # A StepChain's changes have the step's name in front.
            if field not in self._fields:
                self._fields[field] = _FieldChanges(field)
            self._fields[field].add(change)
        for warning in part.get("warnings", ()):
            if "request" not in warning:
                warning["request"] = part["result"][0]["request"]
            self._add_warning(warning)

    def finish(self) -> WriteReply:
        """Return the reply to the whole write."""
        return WriteReply(
            result=self._result,
            warnings=self._warnings.rows,
            changes=self._changes.rows,
            digest=[changes.row() for changes in self._fields.values()],
            warning_digest=[kind.row() for kind in self._kinds_of_warning.values()],
            left_out=LeftOut(
                changes=self._changes.left_out, warnings=self._warnings.left_out, errors=self._errors.left_out
            ),
        )

    def _add_result(self, row: BulkRow) -> None:
        """Keep a request's row. A refused request always keeps its first error."""
        further_errors = [error for error in row["errors"][1:] if self._errors.offer(error)]
        row["errors"] = row["errors"][:1] + further_errors
        self._result.append(row)

    def _add_warning(self, warning: ProblemRow) -> None:
        self._warnings.offer(warning)
        kind = (warning["code"], warning["field"])
        if kind not in self._kinds_of_warning and len(self._kinds_of_warning) >= _MOST_KINDS_OF_WARNING:
            kind = (warning["code"], "")  # Fields hold the names of tasks, so there may be any number of them.
        if kind not in self._kinds_of_warning:
            self._kinds_of_warning[kind] = _KindOfWarning(warning)
        self._kinds_of_warning[kind].requests.add(warning["request"])


class _FirstRows(Generic[Row]):
    """These are the first rows of a list, and a count of the rest."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.left_out = 0
        self._size_bytes = 0

    def offer(self, row: Row) -> bool:
        """Keep the row if there is still room, and return whether there was."""
        if not self.left_out:
            self._size_bytes += len(msgspec.json.encode(row))
        if len(self.rows) < _MOST_ROWS and self._size_bytes <= _MOST_BYTES_OF_ROWS and not self.left_out:
            self.rows.append(row)
            return True
        self.left_out += 1
        return False


class _RequestCount:
    """This class counts requests whose rows come one after another."""

    def __init__(self) -> None:
        self.count = 0
        self._last: str | None = None

    def add(self, name: str) -> None:
        if name != self._last:
            self.count += 1
            self._last = name


class _KindOfWarning:
    """These are the warnings that have one code and one field."""

    def __init__(self, first: ProblemRow) -> None:
        self.first = first
        self.requests = _RequestCount()

    def row(self) -> WarningDigest:
        return WarningDigest(requests=self.requests.count, first=self.first)


class _FieldChanges:
    """These are the changes of one field, in all tasks of all requests."""

    def __init__(self, field: str) -> None:
        self._field = field
        self._requests = _RequestCount()
        self._tasks = 0
        self._before = ValuesDigest(examples=[], more=False, least=None, most=None)
        self._after = ValuesDigest(examples=[], more=False, least=None, most=None)

    def add(self, change: ChangeRow) -> None:
        self._requests.add(change["request"])
        if change["task"] is not None:
            self._tasks += 1
        _add_value(self._before, change["before"])
        _add_value(self._after, change["after"])

    def row(self) -> FieldDigest:
        return FieldDigest(
            field=self._field, requests=self._requests.count, tasks=self._tasks, before=self._before, after=self._after
        )


def _add_value(values: ValuesDigest, value: Any) -> None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        values["least"] = value if values["least"] is None else min(values["least"], value)
        values["most"] = value if values["most"] is None else max(values["most"], value)
    if values["more"]:
        return
    example = _shortened(value)
    if example in values["examples"]:
        return
    if len(values["examples"]) < _MOST_EXAMPLES:
        values["examples"].append(example)
    else:
        values["more"] = True


def _shortened(value: Any) -> Any:
    """Return the value, or the start of its text if it is long."""
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if len(text) <= _LONGEST_EXAMPLE:
        return value
    return f"{text[:_LONGEST_EXAMPLE]}..."
