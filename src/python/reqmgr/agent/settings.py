"""These are an agent's own settings. Nothing in a request can change them."""

import os
import platform
import shutil
import socket
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import psutil

from reqmgr.model import names
from reqmgr.settings import declaring as kinds
from reqmgr.settings.declaring import setting
from reqmgr.settings.loading import GivenSettings, read_settings

EXAMPLE_COMMAND = (sys.executable, "-I", str(Path(__file__).with_name("payload.py")))

_COUNT = kinds.whole_number(1, 10**9)
_SITE = kinds.text(names.SITE.pattern, "a site such as T2_XX_Alpha")
_HTCONDOR_SLOTS = 1000
# ScramArch spells these processors differently from the operating system.
_SCRAM_PROCESSORS = {"x86_64": "amd64", "arm64": "aarch64"}


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    """These are the settings of one agent, with every default filled in."""

    team: str = setting(kinds.LINE, "The agent claims this team's requests.", if_unset="required")
    command: tuple[str, ...] = setting(
        kinds.COMMAND,
        "Every job runs this program with these arguments. No request can change it.",
        if_unset="required without `--example`",
    )
    backend: str = setting(kinds.choice("local", "htcondor"), "Jobs run here, or on HTCondor.", default="local")
    name: str = setting(
        kinds.text(r"[^\x00-\x20\x7f]{1,200}", "a name of up to 200 characters without spaces"),
        "Attempts and leases call the agent by this name.",
        if_unset="the host and the team",
    )
    work_dir: Path = setting(
        kinds.PATH,
        "It holds job folders, logs and the agent's state. Only one agent can use it at a time.",
        if_unset="`agents/NAME` in the data folder",
    )
    storage: Path = setting(
        kinds.PATH, "An output goes to this folder plus its LFN.", if_unset="`storage` in `work_dir`"
    )
    files: Path | None = setting(kinds.PATH, "This JSON file lists the files of each dataset.", default=None)
    dbs_url: tuple[str, ...] = setting(
        kinds.list_of(kinds.URL_WITH_LOGIN),
        "Input is looked up in these DBS readers, instead of in `files`.",
        default=(),
    )
    dbs_certificate: Path | None = setting(kinds.PATH, "This PEM file holds a certificate and its key.", default=None)
    site: str | None = setting(_SITE, "All jobs run at this site, and their attempts say so.", default=None)
    sites: tuple[str, ...] = setting(kinds.list_of(_SITE), "The HTCondor pool reaches these sites.", default=())
    slots: int = setting(
        _COUNT, "At most this many jobs are running or queued at once.", if_unset="`cores`, or 1000 on HTCondor"
    )
    cores: int | None = setting(_COUNT, "Local jobs share this many cores.", default=None, if_unset="the machine's")
    memory_mb: int | None = setting(
        _COUNT, "The memory limits of local jobs add up to at most this.", default=None, if_unset="the machine's"
    )
    processors: tuple[str, ...] = setting(
        kinds.list_of(kinds.NAME),
        "Local jobs can run on these processors, as ScramArch names them.",
        default=(),
        if_unset="the machine's, such as `amd64`",
    )
    gpu_devices: tuple[str, ...] = setting(
        kinds.list_of(kinds.NAME),
        'A local job that requires a GPU gets one of these to itself, such as `["0", "1"]`.',
        default=(),
    )
    max_requests: int = setting(_COUNT, "The agent holds at most this many requests at once.", default=10)
    max_attempts: int = setting(_COUNT, "At most this many attempts are charged to a job.", default=3)
    rest_s: float = setting(kinds.number(0, 10**9), "A node that fails jobs at once rests this long.", default=60)

    @property
    def is_example(self) -> bool:
        """Return whether jobs run the example payload, which invents its events."""
        return self.command == EXAMPLE_COMMAND

    @property
    def counts_gpus(self) -> bool:
        """Return whether the agent hands out GPUs. HTCondor does so itself, and the example payload uses none."""
        return self.backend == "local" and not self.is_example

    @property
    def reachable_sites(self) -> tuple[str, ...]:
        """Return the sites at which the agent's jobs can run. With none, the agent takes work for any site."""
        if self.site:
            return (self.site,)
        return self.sites


def load_settings(
    file: Path | None, options: Mapping[str, object], data_dir: Path, example: bool = False
) -> AgentSettings:
    """Return the settings from a file and the command line's options, which beat it, or raise `Invalid`."""
    given = read_settings(AgentSettings, file, {}, options)
    _check(given, example)
    values = given.values
    values.setdefault("command", EXAMPLE_COMMAND)
    values.setdefault("name", f"{socket.gethostname()}-{quote(values['team'], safe='')}"[:200])
    values["work_dir"] = values.get("work_dir", data_dir / "agents" / quote(values["name"], safe="")).resolve()
    values["storage"] = values.get("storage", values["work_dir"] / "storage").resolve()
    if values.get("backend") == "htcondor":
        values.setdefault("slots", _HTCONDOR_SLOTS)
        return AgentSettings(**values)

    values.setdefault("cores", os.cpu_count() or 1)
    values.setdefault("memory_mb", psutil.virtual_memory().total // 2**20)
    values.setdefault("slots", values["cores"])
    if not example:
        processor = platform.machine().lower()
        values.setdefault("processors", (_SCRAM_PROCESSORS.get(processor, processor),))
    return AgentSettings(**values)


def _check(given: GivenSettings, example: bool) -> None:
    """Refuse settings that are missing, or that do not go together."""
    values = given.values
    if "team" not in values:
        given.refuse("team", "say whose requests to take, with --team")
    if "command" not in values and not example:
        advice = "set `command` in the file that --config names, or try the agent on invented events with --example"
        given.refuse("command", f"the agent has no program to run; {advice}")
    if "command" in values and example:
        given.refuse("command", "--example runs the example payload, so it cannot go with a command of your own")
    if "files" in values and "dbs_url" in values:
        given.refuse("dbs_url", "input files come from either `files` or `dbs_url`, not both")
    if "site" in values and "sites" in values:
        given.refuse("sites", "give either `site` or `sites`, not both")

    if values.get("backend") == "htcondor":
        for name in ("cores", "memory_mb", "processors", "gpu_devices"):
            if name in values:
                given.refuse(name, "it describes this machine, so it has no effect on HTCondor")
    elif "command" in values and not shutil.which(values["command"][0]):
        given.refuse("command", f"{values['command'][0]} is not a program that can be run here")
