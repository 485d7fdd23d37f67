"""This module names the kinds of JSON object whose keys are not ours to declare."""

from collections.abc import Mapping
from typing import Any

JsonSchema = dict[str, Any]


def is_request_document(fields: Mapping[str, Any]) -> bool:
    """Return whether a dict is a request's whole document, rather than fields that someone picked."""
    return "RequestTransition" in fields or "_id" in fields
