"""A backup is the same for both stores: gzipped JSON, one object a line, between a header and an end mark."""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, NamedTuple

import orjson

from reqmgr.model.problems import Invalid, Problem

BACKUP_FORMAT = 1

_LONGEST_LINE = 128 * 2**20  # This is the largest document, with every character escaped.


class Item(NamedTuple):
    """This is one line of a backup."""

    kind: str  # This is "request", "document", "receipt" or "attempt".
    content: Any


def write_backup(path: Path, items: Iterable[Item]) -> None:
    """Write a backup. The file appears whole or not at all, and only its owner can read it."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".reqmgr-") as folder:
        unfinished = Path(folder, path.name)
        unfinished.touch(mode=0o600)
        with unfinished.open("wb") as file:
            with gzip.open(file, "wb", compresslevel=3) as packed:
                packed.write(_line({"reqmgr_backup": BACKUP_FORMAT, "made": datetime.now(UTC)}))
                for kind, content in items:
                    packed.write(_line({kind: content}))
                packed.write(_line({"end": True}))
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)


def _line(content: dict[str, Any]) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_APPEND_NEWLINE)


def read_backup(file: IO[bytes]) -> Iterator[Item]:
    """Yield a backup's items from its start. Raise `Invalid`, at the latest after the last one, if it is not whole."""
    file.seek(0)
    number = 1
    try:
        with gzip.open(file) as packed:
            _check_header(file.name, orjson.loads(packed.readline(1000)))
            while line := packed.readline(_LONGEST_LINE):
                number += 1
                ((kind, content),) = orjson.loads(line).items()
                if kind == "end" and not packed.read(1):  # Reading on has gzip verify its checksum.
                    return
                yield Item(kind, content)
            raise EOFError
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, AttributeError):
        why = "is not a gzipped file made by `reqmgr backup`" if number == 1 else f"is damaged at line {number}"
        raise Invalid(Problem(file.name, "invalid", why)) from None


def _check_header(name: str, header: Any) -> None:
    found = header.get("reqmgr_backup")
    if not isinstance(found, int):
        raise ValueError
    if found > BACKUP_FORMAT:
        message = f"is in format {found}, and this reqmgr reads up to {BACKUP_FORMAT}: upgrade it"
        raise Invalid(Problem(name, "newer-format", message))
