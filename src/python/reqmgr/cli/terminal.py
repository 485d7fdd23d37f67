"""All that the commands print goes through here, so that users' text is safe on any terminal.

A control character could drive the terminal, and a character outside its encoding cannot be written. Both are shown
as escapes.
"""

import json
import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click
import orjson

from reqmgr.model.problems import Problem
from reqmgr.model.warnings import folded

if TYPE_CHECKING:
    from rich.console import Console

_WIDEST_COLUMN = 100
_NOT_PLAIN_ASCII = re.compile(r"[^\n -~]")


def can_show(text: str) -> bool:
    """Return whether the terminal can show every character of the text as it is."""
    try:
        text.encode(sys.stdout.encoding)
    except UnicodeEncodeError:
        return False
    return text.isprintable()


def printable(text: object) -> str:
    """Return the text with an escape in place of each character that the terminal cannot show."""
    return _NOT_PLAIN_ASCII.sub(_escape_for_people, str(text))


def _escape_for_people(found: re.Match[str]) -> str:
    character = found[0]
    return character if can_show(character) else ascii(character)[1:-1]


def _escape_for_json(found: re.Match[str]) -> str:
    character = found[0]
    return character if can_show(character) else json.dumps(character)[1:-1]


def print_line(text: object = "", *, stderr: bool = False) -> None:
    """Print one line of text, or several."""
    click.echo(printable(text), err=stderr)


def print_json(data: Any) -> None:
    """Print data as JSON. The escapes are JSON's own, so a program reads back exactly the same data."""
    text = orjson.dumps(data, option=orjson.OPT_INDENT_2).decode()
    click.echo(_NOT_PLAIN_ASCII.sub(_escape_for_json, text))


def print_problems(label: str, problems: Iterable[Problem]) -> None:
    """Print each error or warning on standard error, after a label. Minor warnings share one line."""
    for problem in folded(problems):
        print_line(f"{label}: {problem}", stderr=True)


def print_table(headings: Iterable[str], rows: Iterable[Iterable[Any]], *, stderr: bool = False) -> None:
    """Print rows in columns. Nothing is folded or cut, since people copy names from the table."""
    table = [list(headings)]
    for row in rows:
        table.append([shown(cell).replace("\n", " ") for cell in row])
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    lines[0] = click.style(lines[0], bold=True)
    click.echo("\n".join(lines), err=stderr)


def shown(value: Any) -> str:
    """Return a JSON value as people read it, ready to print."""
    if value is None:
        return "-"
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return printable(", ".join(value)) or "[]"
    return printable(orjson.dumps(value).decode())


def shown_time(seconds: float) -> str:
    """Return a Unix time as a date and time in UTC."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as `1 file` or `3 files`."""
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def console(*, stderr: bool = False) -> "Console":
    """Return a console for progress bars. It never reads text as markup, and it gives a pipe whole lines."""
    from rich.console import Console  # It is slow to import, and few commands need it.

    stream = sys.stderr if stderr else sys.stdout
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 10_000)
