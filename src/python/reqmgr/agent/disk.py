"""The agent keeps its state in small JSON files, so that it can go on after a crash."""

import json
import os
from pathlib import Path
from typing import TypeVar

import msgspec

# These files in a job's folder are known to the job's program.
DESCRIPTION = "job.json"
REPORT = "report.json"
STDOUT = "stdout.log"
STDERR = "stderr.log"

T = TypeVar("T")


def save(path: Path, value: object) -> None:
    """Write a value as JSON, so that the file is either there whole or not at all."""
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("w") as file:
        file.write(json.dumps(msgspec.to_builtins(value)))
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def load(path: Path, kind: type[T]) -> T | None:
    """Return the value that `save` wrote, or None if there is no such file."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
