"""This module reads the JSON files that commands are given."""

from typing import IO, Any

from reqmgr.model.problems import Invalid, Problem, TooLarge, quoted
from reqmgr.schemas.json_input import parse_json

LARGEST_FILE_MB = 32


def read_json(file: IO[bytes]) -> Any:
    """Return the JSON in an open file, or refuse it with a message that names the file."""
    largest_bytes = LARGEST_FILE_MB * 2**20
    data = file.read(largest_bytes + 1)
    if len(data) > largest_bytes:
        raise TooLarge(Problem(file.name, "too-large", f"the file is past the limit of {LARGEST_FILE_MB} MB"))
    return parse_json_from(file.name, data)


def read_object(file: IO[bytes]) -> dict[str, Any]:
    """Return the JSON object in an open file, and refuse any other kind of value."""
    content = read_json(file)
    if not isinstance(content, dict):
        raise Invalid(Problem(file.name, "invalid", f"expected a JSON object, got {quoted(content)}"))
    return content


def parse_json_from(place: str, data: bytes) -> Any:
    """Return parsed JSON, or refuse it with a message that names the place where it was read."""
    try:
        return parse_json(data)
    except Invalid as refusal:
        raise Invalid(*(Problem(place, problem.code, problem.message) for problem in refusal.problems)) from None
