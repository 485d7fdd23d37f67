"""This module reads declared settings from a TOML file, then the environment, then the command line.

A later one wins.
"""

import ipaddress
import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

from jsonschema import Draft202012Validator

from reqmgr.model.problems import Invalid, Problem, quoted, refuse, suggestion
from reqmgr.schemas.tidying import tidy
from reqmgr.settings import Settings
from reqmgr.settings.declaring import Kind, Setting, declared_settings

_PREFIX = "REQMGR_"
_READ_BY_OTHER_COMMANDS = ("url", "token", "config")
_LARGEST_FILE = 4 * 2**20


@dataclass(frozen=True, slots=True)
class _Entry:
    """This is one value as it was given."""

    value: Any
    spelling: str  # Such as `--port` or `REQMGR_PORT`.
    folder: Path  # Where a relative path starts.


@dataclass(frozen=True, slots=True)
class GivenSettings:
    """These are the settings that were given, checked and typed. Those left at their defaults are absent."""

    values: dict[str, Any]
    spellings: Mapping[str, str]

    def refuse(self, name: str, message: str) -> NoReturn:
        """Refuse a setting, under the name that its source has for it."""
        raise Invalid(Problem(self.spellings.get(name, name), "invalid", message))


def load_settings(file: Path | None, environment: Mapping[str, str], options: Mapping[str, Any]) -> Settings:
    """Return the server's settings, or raise `Invalid`."""
    given = read_settings(Settings, file, environment, options)
    settings = Settings(**given.values)
    if settings.dev_user and not is_loopback(settings.host):
        message = f"it makes every caller an admin, so it is for loopback only, and not for {settings.host}"
        given.refuse("dev_user", message)
    return settings


def read_settings(
    settings_class: type, file: Path | None, environment: Mapping[str, str], options: Mapping[str, Any]
) -> GivenSettings:
    """Read the settings that a dataclass declares, or raise `Invalid` with every problem.

    An empty value, or an option that is None, means the default.
    """
    declared = declared_settings(settings_class)
    entries = _file_entries(file) | _environment_entries(environment, declared) | _option_entries(options)
    values: dict[str, Any] = {}
    problems: list[Problem] = []
    for name, entry in entries.items():
        if name not in declared:
            problems.append(Problem(entry.spelling, "unknown", f"not a setting{suggestion(name, declared)}"))
            continue
        if entry.value == "":
            continue
        kind = declared[name].kind
        value = tidy(entry.value.strip() if isinstance(entry.value, str) else entry.value, kind)
        messages = list(_schema_faults(value, declared[name]))
        if not messages:
            values[name] = _convert(value, kind, entry.folder)
            messages = list(_faults_in_use(values[name], kind))
        problems += [Problem(entry.spelling, "invalid", message) for message in messages]
    for name, value in values.items():
        needed = declared[name].needs
        if value and needed and not (needed in entries and entries[needed].value):
            problems.append(Problem(entries[name].spelling, "invalid", f"needs the setting {needed} too"))
    refuse(problems)
    return GivenSettings(values, {name: entry.spelling for name, entry in entries.items()})


def _file_entries(file: Path | None) -> dict[str, _Entry]:
    if file is None:
        return {}
    return {name: _Entry(value, f"{file}: {name}", file.parent) for name, value in _read_toml(file).items()}


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(_LARGEST_FILE + 1)
        if len(text) > _LARGEST_FILE:
            raise ValueError(f"it is past the limit of {_LARGEST_FILE // 2**20} MB")
        return tomllib.loads(text)
    except OSError as error:
        raise Invalid(Problem(str(file), "unreadable", f"cannot be read: {error.strerror}")) from None
    except (ValueError, RecursionError) as error:
        raise Invalid(Problem(str(file), "invalid", f"expected TOML in UTF-8: {error}")) from None


def _environment_entries(environment: Mapping[str, str], names: Collection[str]) -> dict[str, _Entry]:
    """Return the variables that name a setting, or that look like a misspelling of one."""
    entries = {}
    for variable, value in environment.items():
        name = variable.removeprefix(_PREFIX).lower()
        if not variable.startswith(_PREFIX) or name in _READ_BY_OTHER_COMMANDS:
            continue
        if value.startswith("tcp://"):
            continue  # Kubernetes makes variables for a service named reqmgr, and REQMGR_PORT is one.
        if get_close_matches(name, names, cutoff=0.85):
            entries[name] = _Entry(value, variable, Path())
    return entries


def _option_entries(options: Mapping[str, Any]) -> dict[str, _Entry]:
    entries = {}
    for name, value in options.items():
        if isinstance(value, Path):
            value = str(value)
        if value is not None:
            entries[name] = _Entry(value, f"--{name.replace('_', '-')}", Path())
    return entries


def _schema_faults(value: Any, setting: Setting) -> Iterator[str]:
    for error in Draft202012Validator(setting.kind).iter_errors(value):
        kind: Any = error.schema
        if setting.secret or "@" in str(error.instance):
            yield f"expected {kind['description']}"  # The value may hold a password.
        else:
            yield f"expected {kind['description']}, got {quoted(error.instance)}"


def _convert(value: Any, kind: Kind, folder: Path) -> Any:
    """Return a value that fits its schema as the type that the dataclass has for it."""
    match kind.get("format"):
        case "path" | "file" | "file-or-folder":
            # Path.expanduser would raise for an unknown user.
            return (folder / os.path.expanduser(value)).absolute()  # noqa: PTH111
        case "uri":
            return value.rstrip("/")
        case "command":
            program, *arguments = value
            if "/" in program:
                program = str((folder / program).absolute())
            return (program, *arguments)
    if isinstance(value, list):
        return tuple(_convert(item, kind["items"], folder) for item in value)
    return value


def _faults_in_use(value: Any, kind: Kind) -> Iterator[str]:
    """Yield what a schema cannot see: a file that is not there, or an address that cannot be parsed."""
    form = kind.get("format")
    if isinstance(value, tuple):
        for item in value:
            yield from _faults_in_use(item, kind["items"])
    elif form == "uri":
        if not all(_can_be_parsed(url) for url in re.split(r",\s*(?=https?://)", value)):
            yield "its host or port is malformed, or a character in its password needs percent-encoding"
    elif form in ("file", "file-or-folder") and (not os.access(value, os.R_OK) or (form == "file" and value.is_dir())):
        yield f"{value} is not a file that can be read"


def _can_be_parsed(url: str) -> bool:
    try:
        return urlsplit(url.strip()).port != 0
    except ValueError:
        return False


def is_loopback(host: str) -> bool:
    """Return whether only this machine can reach the host."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
