"""This module checks a spec as it is received, and decodes it into types."""

import msgspec
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from reqmgr.client.transport import ClientError
from reqmgr.formats.spec_schema import SPEC_SCHEMA
from reqmgr.model.published import PublishedSpec

_VALIDATOR = Draft202012Validator(SPEC_SCHEMA)


class UnreadableSpec(ClientError):
    """The server sent a spec that this release cannot read."""


def read_spec(received: object) -> PublishedSpec:
    """Return the typed spec, or raise `UnreadableSpec` with the place where it breaks the published schema."""
    if error := best_match(_VALIDATOR.iter_errors(received)):
        raise UnreadableSpec(f"the spec does not fit its schema at {error.json_path}: {error.message[:300]}")
    return msgspec.convert(received, PublishedSpec, strict=False)
