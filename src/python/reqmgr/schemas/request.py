"""Reads a creation, assignment or edit dict into normalised values, keeping every problem."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from marshmallow import EXCLUDE, Schema, ValidationError

from reqmgr.model.links import LINK_PREFIX, link_number, skim_field, wire_path
from reqmgr.model.parameter import RERECO
from reqmgr.model.parameters import MAX_LINKS, PARAMETERS, WRITTEN_BY_SERVICE
from reqmgr.model.problems import Invalid, Problem, quoted, suggestion
from reqmgr.schemas.fields import ParameterField

_MOST_UNKNOWN = 50  # Of one dict. Finding the nearest name is slow, and a body can hold 400,000 keys.


@dataclass
class Arguments:
    """What a dict means, as far as it is valid."""

    values: dict[str, Any] = field(default_factory=dict)
    links: dict[str, dict[str, Any]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def entries(self) -> list[tuple[str, dict[str, Any], str]]:
        """Each field as its link's key (empty at the top level), the dict that holds it, and its name."""
        return [(key, home, name) for key, home in {"": self.values, **self.links}.items() for name in home]

    def report(self, problems: Iterator[Problem] | list[Problem]) -> None:
        """Add problems, except those that only follow from a field already at fault."""
        at_fault = {path for p in self.problems for path in (p.field, p.field.rpartition(".")[0]) if path}
        self.problems += [problem for problem in problems if problem.field not in at_fault]


@cache
def request_schema(request_type: str) -> Schema:
    declared = {p.name: ParameterField(p, by_task=True) for p in PARAMETERS.values() if request_type in p.types}
    return Schema.from_dict(dict(declared), name=request_type)(unknown=EXCLUDE)


@cache
def link_schema(prefix: str) -> Schema:
    declared = {p.name: ParameterField(p, by_task=False) for p in PARAMETERS.values() if prefix in p.in_links}
    return Schema.from_dict(dict(declared), name=prefix)(unknown=EXCLUDE)


def as_object(body: Any, field: str = "") -> dict[str, Any]:
    if not isinstance(body, dict):
        raise Invalid(Problem(field, "invalid", f"expected a JSON object, got {quoted(body)}"))
    return body


def read_request(body: Mapping[str, Any], request_type: str) -> Arguments:
    said, prefix = Arguments(), LINK_PREFIX.get(request_type, "")
    top, links = _separate_links(body, request_type, said)
    if too_many := [key for key in links if link_number(key) > MAX_LINKS]:
        raise Invalid(Problem(too_many[0], "too-many", f"a request can have at most {MAX_LINKS} links"))
    said.values = _load(request_schema(request_type), top, "", request_type, said)
    for key in sorted(links, key=link_number):
        said.links[key] = _load(link_schema(prefix), links[key], key, request_type, said)
    return said


def _separate_links(
    body: Mapping[str, Any], request_type: str, said: Arguments
) -> tuple[dict[str, Any], dict[str, Any]]:
    top: dict[str, Any] = {}
    links: dict[str, Any] = {}
    prefix = LINK_PREFIX.get(request_type)
    for key, value in body.items():
        if key in PARAMETERS or not prefix or not key.startswith(prefix):
            if key not in WRITTEN_BY_SERVICE:
                top[key] = value
        elif request_type == RERECO and (skim := skim_field(key)):
            links.setdefault(skim[0], {})[skim[1]] = value
        elif request_type == RERECO or not re.fullmatch(r"[1-9][0-9]{0,5}", key[4:]):
            top[key] = value
        elif isinstance(value, dict):
            links[key] = value
        elif value is not None:
            said.problems.append(Problem(key, "invalid", f"expected an object, got {quoted(value)}"))
    return top, links


@lru_cache(maxsize=256)
def _narrowed(schema: Schema, names: frozenset[str]) -> Schema:
    """marshmallow visits every field, sent or not, and a script sends the same few each time."""
    return Schema.from_dict({name: field for name, field in schema.fields.items() if name in names})(unknown=EXCLUDE)


def _load(schema: Schema, body: dict[str, Any], key: str, request_type: str, said: Arguments) -> dict[str, Any]:
    for name in islice((name for name in body if name not in schema.fields), _MOST_UNKNOWN):
        said.problems.append(_unknown(name, schema, key, request_type))
    try:
        loaded = _narrowed(schema, frozenset(body.keys() & schema.fields.keys())).load(body)
    except ValidationError as error:
        loaded = error.valid_data
        for name, messages in error.messages_dict.items():
            said.problems += _problems(wire_path(key, name), messages)
    return {name: loaded[name] for name in body if loaded.get(name) is not None}


def _problems(path: str, messages: Any) -> Iterator[Problem]:
    if isinstance(messages, dict):
        for task, inner in islice(messages.items(), _MOST_UNKNOWN):
            yield from _problems(f"{path}.{task[:200]}", inner)
    else:
        yield from (Problem(path, "invalid", message) for message in messages)


def _unknown(name: str, schema: Schema, key: str, request_type: str) -> Problem:
    path = wire_path(key, name[:200])
    if parameter := PARAMETERS.get(name):
        where = ""
        if key and request_type in parameter.types:
            where = "; set it at the top level"
        elif not key and request_type != RERECO and LINK_PREFIX.get(request_type) in parameter.in_links:
            where = f"; set it inside {LINK_PREFIX[request_type]}1 or another link"
        return Problem(path, "unknown", f"not a field of a {key[:4].lower() or request_type}{where}")
    known = [wire_path(key, each) if key.startswith("Skim") else each for each in schema.fields]
    if not key:
        known += ["RequestType", "RequestStatus", *(f"{p}1" for p in ("Task", "Step") if p in request_type)]
    return Problem(path, "unknown", f"unknown field{suggestion(path if key.startswith('Skim') else name, known)}")
