"""This module tells a request's own document, sent back to us, from fields that someone picked."""

from collections.abc import Mapping
from typing import Any


def is_request_document(fields: Mapping[str, Any]) -> bool:
    """Return whether a dict is a request's whole document, rather than fields that someone picked."""
    return "RequestTransition" in fields or "_id" in fields
