"""This module reads the dict of a creation, an assignment or an edit, normalises it, and keeps every problem."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import islice
from typing import Any, NamedTuple

from marshmallow import EXCLUDE, Schema, ValidationError

from reqmgr.model.documents import is_request_document
from reqmgr.model.links import LinkKind, link_kind, link_number, skim_field, wire_path
from reqmgr.model.parameters import MAX_LINKS, PARAMETERS, WRITTEN_BY_SERVICE
from reqmgr.model.problems import Invalid, Problem, quoted, suggestion
from reqmgr.model.request_types import TYPES, RequestType
from reqmgr.schemas.fields import ParameterField
from reqmgr.schemas.values import rounding_warning

_MOST_UNKNOWN = 50  # Of one dict. Finding the nearest name is slow, and a body can hold 400,000 keys.
_LINK_NUMBER = re.compile(r"[1-9][0-9]{0,5}")


class Entry(NamedTuple):
    """This is one field that a caller sent."""

    key: str  # Its link's key, or empty at the top level.
    name: str
    value: Any

    @property
    def path(self) -> str:
        """Return the path by which errors and warnings name the field."""
        return wire_path(self.key, self.name)


@dataclass
class Arguments:
    """This is what a caller's dict means, as far as it is valid."""

    values: dict[str, Any] = field(default_factory=dict)
    links: dict[str, dict[str, Any]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    is_document: bool = False  # The dict is a request's whole document, sent back.

    def entries(self) -> list[Entry]:
        """Return every field, at the top level and in the links."""
        entries = [Entry("", name, value) for name, value in self.values.items()]
        for key, fields in self.links.items():
            entries += (Entry(key, name, value) for name, value in fields.items())
        return entries

    def remove(self, entry: Entry) -> None:
        """Take a field out."""
        fields = self.links[entry.key] if entry.key else self.values
        del fields[entry.name]

    def report(self, problems: Iterable[Problem]) -> None:
        """Add problems, but not those that only follow from a field that is already at fault."""
        at_fault = set()
        for problem in self.problems:
            enclosing = problem.field.rpartition(".")[0]
            at_fault |= {problem.field, enclosing}
        at_fault.discard("")
        self.problems += [problem for problem in problems if problem.field not in at_fault]


@cache
def request_schema(request_type: str) -> Schema:
    """Return the schema of the top-level fields of one type of request."""
    declared = (parameter for parameter in PARAMETERS.values() if request_type in parameter.types)
    fields = {parameter.name: ParameterField(parameter, by_task=True) for parameter in declared}
    return Schema.from_dict(dict(fields), name=request_type)(unknown=EXCLUDE)


@cache
def link_schema(kind: LinkKind) -> Schema:
    """Return the schema of the fields of one kind of link."""
    declared = (parameter for parameter in PARAMETERS.values() if kind.prefix in parameter.in_links)
    fields = {parameter.name: ParameterField(parameter, by_task=False) for parameter in declared}
    return Schema.from_dict(dict(fields), name=kind.prefix)(unknown=EXCLUDE)


def as_object(body: Any, field: str = "") -> dict[str, Any]:
    """Return the body if it is a JSON object, and otherwise refuse it under the name `field`."""
    if not isinstance(body, dict):
        raise Invalid(Problem(field, "invalid", f"expected a JSON object, got {quoted(body)}"))
    return body


def read_request(body: Mapping[str, Any], request_type: str) -> Arguments:
    """Return what the body says about a request of this type. What is invalid is left out and listed as a problem."""
    reader = _Reader(TYPES[request_type], Arguments(is_document=is_request_document(body)))
    return reader.read(body)


@dataclass(slots=True)
class _Reader:
    request_type: RequestType
    arguments: Arguments

    def read(self, body: Mapping[str, Any]) -> Arguments:
        top_level, links = self._separate_links(body)
        for key in links:
            if link_number(key) > MAX_LINKS:
                raise Invalid(Problem(key, "too-many", f"a request can have at most {MAX_LINKS} links"))
        self.arguments.values = self._load(request_schema(self.request_type.name), top_level, key="")
        for key in sorted(links, key=link_number):
            self.arguments.links[key] = self._load(link_schema(link_kind(key)), links[key], key)
        return self.arguments

    def _separate_links(self, body: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        """Return the top-level fields, and the fields of each link by its key."""
        top_level: dict[str, Any] = {}
        links: dict[str, dict[str, Any]] = {}
        kind = self.request_type.link_kind
        for key, value in body.items():
            if key in WRITTEN_BY_SERVICE:
                continue
            if kind is None or key in PARAMETERS or not key.startswith(kind.prefix):
                top_level[key] = value
            elif not kind.is_dict and (skim := skim_field(key)):
                links.setdefault(skim.key, {})[skim.name] = value
            elif not kind.is_dict or not _LINK_NUMBER.fullmatch(key.removeprefix(kind.prefix)):
                top_level[key] = value
            elif isinstance(value, dict):
                links[key] = value
            elif value is not None:
                self.arguments.problems.append(Problem(key, "invalid", f"expected an object, got {quoted(value)}"))
        return top_level, links

    def _load(self, schema: Schema, sent: dict[str, Any], key: str) -> dict[str, Any]:
        unknown = (name for name in sent if name not in schema.fields)
        for name in islice(unknown, _MOST_UNKNOWN):
            self.arguments.problems.append(self._unknown_field(name, schema, key))
        try:
            loaded = _narrowed(schema, frozenset(sent.keys() & schema.fields.keys())).load(sent)
        except ValidationError as error:
            loaded = error.valid_data
            for name, messages in error.messages_dict.items():
                self.arguments.problems += _problems(wire_path(key, name), messages)
        values = {name: loaded[name] for name in sent if loaded.get(name) is not None}
        for name, value in values.items():
            if PARAMETERS[name].rounds_down:
                self.arguments.warnings += rounding_warning(wire_path(key, name), sent[name], value)
        return values

    def _unknown_field(self, name: str, schema: Schema, key: str) -> Problem:
        path = wire_path(key, name[:200])
        if name in PARAMETERS:
            place = link_kind(key).noun if key else self.request_type.name
            return Problem(path, "unknown", f"not a field of a {place}{self._where_it_belongs(name, key)}")
        if key and not link_kind(key).is_dict:
            nearest = suggestion(path, [wire_path(key, known) for known in schema.fields])
        elif key:
            nearest = suggestion(name, schema.fields)
        else:
            nearest = suggestion(name, [*schema.fields, "RequestType", "RequestStatus", *self._first_link_of_chain()])
        return Problem(path, "unknown", f"unknown field{nearest}")

    def _where_it_belongs(self, name: str, key: str) -> str:
        parameter = PARAMETERS[name]
        kind = self.request_type.link_kind
        if key and self.request_type.name in parameter.types:
            return "; set it at the top level"
        if not key and kind and kind.is_dict and kind.prefix in parameter.in_links:
            return f"; set it inside {kind.key(1)} or another link"
        return ""

    def _first_link_of_chain(self) -> list[str]:
        kind = self.request_type.link_kind
        return [kind.key(1)] if kind and kind.is_dict else []


@lru_cache(maxsize=256)
def _narrowed(schema: Schema, names: frozenset[str]) -> Schema:
    """Return the schema with only these fields. marshmallow visits every field, and a script sends the same few."""
    return Schema.from_dict({name: field for name, field in schema.fields.items() if name in names})(unknown=EXCLUDE)


def _problems(path: str, messages: Any) -> Iterator[Problem]:
    """Yield marshmallow's messages about one field. Those about a map come by task name."""
    if isinstance(messages, dict):
        for task, inner in islice(messages.items(), _MOST_UNKNOWN):
            yield from _problems(f"{path}.{task[:200]}", inner)
    else:
        for message in messages:
            yield Problem(path, "invalid", message)
