"""This module generates the published JSON Schema of the spec from its declaration in `model.published`."""

from typing import Any

import msgspec

from reqmgr.model.documents import JsonSchema
from reqmgr.model.published import PublishedSpec


def _without_references(part: Any, definitions: dict[str, JsonSchema]) -> Any:
    """Return a part of a schema with each definition written out in the place that refers to it."""
    if isinstance(part, list):
        return [_without_references(item, definitions) for item in part]
    if not isinstance(part, dict):
        return part
    members = dict(part)
    if reference := members.pop("$ref", None):
        members = definitions[reference] | members
    return {key: _without_references(member, definitions) for key, member in members.items()}


def _spec_schema() -> JsonSchema:
    # The schema is also embedded in the OpenAPI document, where its references would lead nowhere.
    (root,), definitions = msgspec.json.schema_components([PublishedSpec], ref_template="{name}")
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_without_references(root, definitions),
        "title": "A compiled request",
    }


SPEC_SCHEMA = _spec_schema()
