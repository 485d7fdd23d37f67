"""The JSON Schema of the settings file. Each description completes the sentence "expected ..."."""

from typing import Any

from reqmgr.model.caller import Role

_ADDRESS = r"https?://(?:[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]{1,5})?"
_ADDRESS_WITH_LOGIN = _ADDRESS.replace("://", r"://(?:[^\s/?#\[\]]+@)?", 1)
_COUCH_NODE = rf"{_ADDRESS_WITH_LOGIN}(?:/[a-z][a-z0-9_-]{{0,100}})?/?"
_ROLES = [role.name.lower() for role in Role]


def _text(pattern: str, description: str) -> dict[str, Any]:
    return {"type": "string", "pattern": rf"^(?:{pattern})$(?!\n)", "description": description}


def _number(kind: str, least: float, most: int) -> dict[str, Any]:
    description = f"a {'whole ' if kind == 'integer' else ''}number from {least} to {most}"
    return {"type": kind, "minimum": least, "maximum": most, "description": description}


def _list(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items, "description": "a list"}


def _choice(*choices: str) -> dict[str, Any]:
    return {"type": "string", "enum": list(choices), "description": f"one of {', '.join(choices)}"}


_PATH = _text(r"[^\x00]+", "a path") | {"format": "path"}
_NAME = _text(r"[^\s,]+", "a name without spaces or commas")
_HOST = _text(r"[A-Za-z0-9_.:\[\]-]+", "a host name or an IP address, without http://")
_SERVER = _text(rf"{_ADDRESS}/?", "an address such as https://reqmgr.example.org, without a path") | {"format": "uri"}
_URL = _text(rf"{_ADDRESS}(?:/\S*)?", "an http or https address without a password") | {"format": "uri"}

PROPERTIES: dict[str, dict[str, Any]] = {
    "host": _text(
        r"[A-Za-z0-9_.-]+|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*", "a host or IP address, without a port"
    ),
    "port": _number("integer", 0, 65535),
    "public_url": _SERVER,
    "direct_url": _SERVER,
    "allowed_hosts": _list(_HOST),
    "log_level": _choice("info", "warning", "error"),
    "data_dir": _PATH,
    "couch_url": _text(
        rf"{_COUCH_NODE}(?:\s*,\s*{_COUCH_NODE})*",
        "http://USER:PASSWORD@HOST:PORT, with any of / ? # [ ] in the password percent-encoded, "
        "and after it at most a lower-case /DATABASE",
    ),
    "writer_url": _SERVER,
    "dev_user": _text(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}", "a login name"),
    "frontend_key_file": _PATH,
    "tls_certificate": _PATH,
    "tls_key": _PATH,
    "tls_client_ca": _PATH,
    "certificate_roles": {
        "type": "object",
        "additionalProperties": _choice(*_ROLES),
        "description": "a table of roles by certificate subject",
    },
    "config_caches": _list(_text(rf"{_ADDRESS_WITH_LOGIN}(?:/\S*)?", "an http or https address") | {"format": "uri"}),
    "acdc_server": _URL,
    "dbs_url": _URL,
    "dbs_certificate": _PATH,
    "dbs_key": _PATH,
    "dbs_ca": _PATH,
    "dbs_timeout_s": _number("number", 0.01, 600),
    "releases": _list(_NAME),
    "sites": _list(_NAME),
    "job_target_s": _number("integer", 1, 10**7),
    "memory_cap_mb": _number("integer", 1, 10**7),
    "memory_cap_per_core_mb": _number("integer", 1, 10**7),
    "staging_service": _text(r"\S.*", "a name"),
    "lease_s": _number("number", 0.01, 10**7),
}
SETTINGS_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "The settings of reqmgr serve",
    "type": "object",
    "properties": PROPERTIES,
    "additionalProperties": False,
}
