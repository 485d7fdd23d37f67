"""A setting is declared as one field of a dataclass, with its kind, its default and its help.

Loading, the JSON Schema, the tables in the docs and the example file are all made from those fields. A kind is a JSON
Schema whose description completes the sentence "expected ...".
"""

import dataclasses
from collections.abc import Callable
from dataclasses import MISSING, dataclass
from typing import Any

from reqmgr.model.documents import JsonSchema

Kind = JsonSchema

SERVER_PATTERN = r"https?://(?:[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]{1,5})?"
SERVER_WITH_LOGIN_PATTERN = SERVER_PATTERN.replace("://", r"://(?:[^\s/?#\[\]]+@)?", 1)


@dataclass(frozen=True, slots=True)
class Setting:
    """This is what is declared of one setting, beside the name and the default that its dataclass field has."""

    kind: Kind
    help: str
    section: str  # The heading that it stands under in the docs.
    if_unset: str | None  # The default in words, where the value alone would not explain it.
    example: str | None  # In TOML.
    needs: str | None  # Another setting, without which this one means nothing.
    secret: bool  # It may hold a password, so it is never printed.


def setting(
    kind: Kind,
    help: str,
    *,
    default: Any = MISSING,
    default_factory: Callable[[], Any] | None = None,
    section: str = "",
    if_unset: str | None = None,
    example: str | None = None,
    needs: str | None = None,
    secret: bool = False,
) -> Any:
    """Declare a field of a dataclass to be a setting."""
    metadata = {"setting": Setting(kind, help, section, if_unset, example, needs, secret)}
    if default_factory:
        return dataclasses.field(default_factory=default_factory, repr=not secret, metadata=metadata)
    return dataclasses.field(default=default, repr=not secret, metadata=metadata)


def declared_settings(settings_class: type) -> dict[str, Setting]:
    """Return the settings of a dataclass by name, in the order of their declaration."""
    fields = dataclasses.fields(settings_class)
    return {field.name: field.metadata["setting"] for field in fields if "setting" in field.metadata}


def json_schema(settings_class: type) -> JsonSchema:
    """Return the JSON Schema of a file that holds these settings."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {name: each.kind for name, each in declared_settings(settings_class).items()},
        "additionalProperties": False,
    }


def text(pattern: str, description: str) -> Kind:
    """Return the kind of a text that matches the pattern from end to end."""
    return {"type": "string", "pattern": rf"^(?:{pattern})$(?!\n)", "description": description}


def url(pattern: str, description: str) -> Kind:
    """Return the kind of an address. It is loaded without its final slash."""
    return text(pattern, description) | {"format": "uri"}


def whole_number(least: int, most: int) -> Kind:
    """Return the kind of a whole number within bounds."""
    description = f"a whole number from {least} to {most}"
    return {"type": "integer", "minimum": least, "maximum": most, "description": description}


def number(least: float, most: int) -> Kind:
    """Return the kind of a number within bounds."""
    return {"type": "number", "minimum": least, "maximum": most, "description": f"a number from {least} to {most}"}


def choice(*choices: str) -> Kind:
    """Return the kind of one of some lower-case words, which may be typed in any case."""
    return {"type": "string", "enum": list(choices), "description": f"one of {', '.join(choices)}"}


def list_of(items: Kind) -> Kind:
    """Return the kind of a list, which may also be typed as one text with commas. It is loaded as a tuple."""
    return {"type": "array", "items": items, "format": "word-list", "description": "a list"}


def table_of(values: Kind, description: str) -> Kind:
    """Return the kind of a table with any keys."""
    return {"type": "object", "additionalProperties": values, "description": description}


FLAG: Kind = {"type": "boolean", "description": "true or false"}
LINE = text(r"\S.*", "a name")
NAME = text(r"[^\s,]+", "a name without spaces or commas")
SERVER = url(rf"{SERVER_PATTERN}/?", "an address such as https://reqmgr.example.org, without a path")
URL = url(rf"{SERVER_PATTERN}(?:/\S*)?", "an http or https address without a password")
URL_WITH_LOGIN = url(rf"{SERVER_WITH_LOGIN_PATTERN}(?:/\S*)?", "an http or https address")
# These three are loaded as absolute paths. The last two must exist and be readable.
PATH = text(r"[^\x00]+", "a path") | {"format": "path"}
FILE = PATH | {"format": "file"}
FILE_OR_FOLDER = PATH | {"format": "file-or-folder"}
# A program with its arguments. A relative path to the program is made absolute.
COMMAND: Kind = {
    "type": "array",
    "items": {"type": "string", "minLength": 1, "description": "text"},
    "minItems": 1,
    "format": "command",
    "description": 'a program and its arguments as a list, such as ["run.sh", "--fast"]',
}
