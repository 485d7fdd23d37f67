"""The small files in which the agent and its keeper leave their state for whoever comes after a crash."""

import json
import os
from pathlib import Path
from typing import Any

DESCRIPTION = "job.json"
REPORT = "report.json"
STDOUT, STDERR = "stdout.log", "stderr.log"


def save(path: Path, data: Any) -> None:
    """The file is there whole, or not at all."""
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("w") as file:
        file.write(json.dumps(data))
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def load(path: Path) -> Any:
    """None if there is no such file."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
