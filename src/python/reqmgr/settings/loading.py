"""Settings from a TOML file, then the environment, then the command line. A later one wins."""

import ipaddress
import math
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import orjson
from jsonschema import Draft202012Validator

from reqmgr.model.problems import Invalid, Problem, quoted, refuse, suggestion
from reqmgr.settings import Settings
from reqmgr.settings.schema import PROPERTIES, SETTINGS_SCHEMA

_PREFIX = "REQMGR_"
_OF_OTHER_COMMANDS = ("url", "token", "config")
_LARGEST_FILE = 4 * 2**20
_NEEDS = {
    "writer_url": "couch_url",
    "tls_key": "tls_certificate",
    "tls_client_ca": "tls_certificate",
    "certificate_roles": "tls_client_ca",
    "dbs_key": "dbs_certificate",
}
_ADDRESSES = [
    "couch_url",
    *(name for name, each in PROPERTIES.items() if each.get("items", each).get("format") == "uri"),
]
_VALIDATOR = Draft202012Validator(SETTINGS_SCHEMA)


def load_settings(file: Path | None, environment: Mapping[str, str], options: Mapping[str, Any]) -> Settings:
    """Raises `Invalid` with every problem, each named as its source spells it. An empty value means the default."""
    said: dict[str, tuple[str, Any, Path]] = {}
    if file:
        said |= {name: (f"{file}: {name}", value, file.parent) for name, value in _read(file).items()}
    said |= {name: (variable, environment[variable], Path()) for name, variable in _variables(environment)}
    said |= {name: (f"--{name.replace('_', '-')}", str(v), Path()) for name, v in options.items() if v is not None}
    values, problems = {}, []
    for name, (source, value, folder) in said.items():
        if name not in PROPERTIES:
            problems.append(Problem(source, "unknown", f"not a setting{suggestion(name, PROPERTIES)}"))
        elif value != "":
            value = _tidied(value, PROPERTIES[name])
            if errors := list(_VALIDATOR.iter_errors({name: value})):
                problems += (Problem(source, "invalid", _expected(name, error)) for error in errors)
            else:
                values[name] = _typed(value, PROPERTIES[name], folder)
    refuse(problems)
    settings = Settings(**values)
    refuse(Problem(said[name][0], "invalid", message) for name, message in _contradictions(settings, values))
    return settings


def _read(file: Path) -> dict[str, Any]:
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


def _variables(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Ours, and what look like misspellings of ours. Kubernetes makes others with our prefix, REQMGR_PORT too."""
    for variable, value in environment.items():
        name = variable.removeprefix(_PREFIX).lower()
        is_candidate = variable.startswith(_PREFIX) and name not in _OF_OTHER_COMMANDS
        if is_candidate and not value.startswith("tcp://") and get_close_matches(name, PROPERTIES, cutoff=0.85):
            yield name, variable


def _tidied(value: Any, schema: Mapping[str, Any]) -> Any:
    """Text, which is all that the environment has, as the type that the setting takes. What fails is left as text."""
    kind = schema["type"]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON Schema lets NaN through its bounds.
    if isinstance(value, dict) and kind == "object":
        return {key: _tidied(each, schema["additionalProperties"]) for key, each in value.items()}
    if not isinstance(value, str):
        return value
    text = value.strip()
    if kind == "string":
        return text.lower() if "enum" in schema else text
    if kind == "array" and not text.startswith("["):
        return [item for item in re.split(r"[\s,]+", text) if item]
    with suppress(ValueError):
        parsed = orjson.loads(text)
        return text if isinstance(parsed, str) else _tidied(parsed, schema)
    return text


def _expected(name: str, error: Any) -> str:
    may_hold_password = name in ("couch_url", "config_caches") or "@" in str(error.instance)
    return f"expected {error.schema['description']}{'' if may_hold_password else f', got {quoted(error.instance)}'}"


def _typed(value: Any, schema: Mapping[str, Any], folder: Path) -> Any:
    if schema["type"] == "array":
        return tuple(_typed(item, schema["items"], folder) for item in value)
    if schema.get("format") == "path":
        return (folder / os.path.expanduser(value)).absolute()  # noqa: PTH111 - Path's own raises on an unknown user.
    if schema.get("format") == "uri":
        return value.rstrip("/")
    return int(value) if schema["type"] == "integer" else value


def _contradictions(settings: Settings, values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if settings.dev_user and not _is_loopback(settings.host):
        yield "dev_user", f"it makes every caller an admin, so it is for loopback only, and not for {settings.host}"
    for name in _ADDRESSES:
        said = values.get(name, ())
        if not all(map(_can_be_split, re.split(r",\s*(?=https?://)", said) if isinstance(said, str) else said)):
            yield name, "its host or port is malformed, or a character in its password needs percent-encoding"
    for name, needed in _NEEDS.items():
        if values.get(name) and not values.get(needed):
            yield name, f"needs the setting {needed} too"
    for name, value in values.items():
        if isinstance(value, Path) and name != "data_dir":
            may_be_folder = name.endswith("_ca")
            if not os.access(value, os.R_OK) or (value.is_dir() and not may_be_folder):
                yield name, f"{value} is not a file that can be read"


def _can_be_split(url: str) -> bool:
    try:
        return urlsplit(url.strip()).port != 0
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
