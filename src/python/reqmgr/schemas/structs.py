"""This module reads JSON values as msgspec types, and names each field that does not fit.

Attempts and ACDC documents arrive by the thousand, and marshmallow would take longer than storing them does.
"""

from collections.abc import Iterator
from itertools import islice
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec

from reqmgr.model.problems import Invalid, Problem, quoted, suggestion

T = TypeVar("T")

MOST_PROBLEMS = 50


def read_as(value: Any, kind: type[T]) -> T:
    """Return a JSON value as the given type, or refuse it. Numbers and flags may come as text."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        raise Invalid(*islice(_find_problems(value, kind, ""), MOST_PROBLEMS)) from None


def _find_problems(value: Any, kind: Any, field: str) -> Iterator[Problem]:
    """Yield a problem for each of the smallest parts of a value that do not fit their types."""
    try:
        msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        kind = _without_none(kind)
        in_parts = list(islice(_find_problems_in_parts(value, kind, field), MOST_PROBLEMS))
        yield from in_parts or [Problem(field, "invalid", _explain(value, kind, error))]


def _find_problems_in_parts(value: Any, kind: Any, field: str) -> Iterator[Problem]:
    container = get_origin(kind)
    if isinstance(value, list) and container in (list, tuple):
        for position, item in enumerate(value):
            yield from _find_problems(item, get_args(kind)[0], f"{field}[{position}]")
    elif isinstance(value, dict) and container is dict:
        for item in value.values():
            yield from _find_problems(item, get_args(kind)[1], field)
    elif isinstance(value, dict) and container is None and issubclass(kind, msgspec.Struct):
        yield from _find_problems_in_struct(value, kind, f"{field}." if field else "")


def _find_problems_in_struct(value: dict[str, Any], kind: type[msgspec.Struct], prefix: str) -> Iterator[Problem]:
    declared = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    for name, member in value.items():
        if name in declared:
            yield from _find_problems(member, declared[name].type, prefix + name)
        elif kind.__struct_config__.forbid_unknown_fields:
            yield Problem(prefix + name[:200], "unknown", f"unknown field{suggestion(name, declared)}")
    for name, field in declared.items():
        if field.required and name not in value:
            yield Problem(prefix + name, "required", "required")


def _without_none(kind: Any) -> Any:
    """Return X for the type `X | None`, and any other type as it is."""
    if get_origin(kind) in (Union, UnionType):
        others = [member for member in get_args(kind) if member is not NoneType]
        if len(others) == 1:
            return others[0]
    return kind


def _explain(value: Any, kind: Any, error: msgspec.ValidationError) -> str:
    """Say what was expected, in the type's own description if it has one, and otherwise in msgspec's words."""
    if get_origin(kind) is Annotated and (description := get_args(kind)[1].description):
        return f"expected {description}, got {quoted(value)}"
    return f"{quoted(value)} does not fit: {str(error)[:200]}"
