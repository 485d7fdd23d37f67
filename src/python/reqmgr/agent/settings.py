"""An agent's own settings. Nothing in a request can change them."""

import os
import shutil
import socket
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from reqmgr.agent.documents import TEXT, TEXTS, closed_object, read
from reqmgr.model import names
from reqmgr.model.problems import Invalid, Problem

EXAMPLE_COMMAND = (sys.executable, "-I", str(Path(__file__).with_name("payload.py")))

_COUNT = {"type": "integer", "minimum": 1}
_PATHS = ("work_dir", "storage", "files", "dbs_certificate")
_SCHEMA = closed_object(
    team=TEXT,
    name={"type": "string", "pattern": r"^[^\x00-\x20\x7f]{1,200}$(?!\n)"},
    backend={"enum": ["local", "htcondor"]},
    command={**TEXTS, "minItems": 1},
    dbs_url={"type": "string", "pattern": "^https?://"},
    site={"type": "string", "pattern": f"^{names.SITE.pattern}$"},
    slots=_COUNT,
    max_requests=_COUNT,
    max_attempts=_COUNT,
    rest_s={"type": "number", "minimum": 0},
    **dict.fromkeys(_PATHS, TEXT),
)


@dataclass(frozen=True)
class AgentSettings:
    team: str
    name: str
    work_dir: Path
    storage: Path
    slots: int
    backend: str = "local"
    command: tuple[str, ...] = EXAMPLE_COMMAND
    files: Path | None = None
    dbs_url: str | None = None
    dbs_certificate: Path | None = None
    site: str | None = None
    max_requests: int = 10
    max_attempts: int = 3
    rest_s: float = 60

    @property
    def is_example(self) -> bool:
        return self.command == EXAMPLE_COMMAND


def load_settings(file: Path | None, options: dict[str, Any], data_dir: Path) -> AgentSettings:
    """Options beat the file. Paths in the file start from its folder."""
    given = {name: value for name, value in options.items() if value is not None}
    said = (_read(file) if file else {}) | _checked(given, "option", Path.cwd())
    if "team" not in said:
        raise Invalid(Problem("team", "required", "say whose requests to take, with --team"))
    if "files" in said and "dbs_url" in said:
        raise Invalid(Problem("dbs_url", "invalid", "input files come from either `files` or `dbs_url`, not both"))
    is_local = said.get("backend", "local") == "local"
    if is_local and "command" in said and not shutil.which(program := said["command"][0]):
        raise Invalid(Problem("command", "not-found", f"{program} is not a program that can be run here"))
    said.setdefault("name", f"{socket.gethostname()}-{quote(said['team'], safe='')}"[:200])
    said.setdefault("work_dir", data_dir.absolute() / "agents" / quote(said["name"], safe=""))
    said.setdefault("storage", said["work_dir"] / "storage")
    said.setdefault("slots", (os.cpu_count() or 1) if is_local else 1000)
    return AgentSettings(**said)


def _read(file: Path) -> dict[str, Any]:
    try:
        said = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Invalid(Problem(str(file), "malformed", f"cannot be read as TOML in UTF-8: {error}")) from None
    return _checked(said, str(file), file.parent)


def _checked(given: dict[str, Any], source: str, base: Path) -> dict[str, Any]:
    said: dict[str, Any] = read(given, _SCHEMA, source)
    said |= {name: (base / Path(said[name]).expanduser()).resolve() for name in _PATHS if name in said}
    if "command" in said:
        program, *arguments = said["command"]
        # Jobs run in folders of their own, where a relative path would mean nothing.
        said["command"] = (str((base / program).absolute()) if "/" in program else program, *arguments)
    return said
