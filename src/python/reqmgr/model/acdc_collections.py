"""This module names the ACDC collections that the service makes.

A request's own collection lists all that it ever lost. A resubmission that is to run only a part of that gets a
collection of its own, which is named after its parent: `PARENT-acdc1`, then `PARENT-acdc2`.
"""

import re
from collections.abc import Container
from itertools import count

_OWN_COLLECTION = re.compile(r"(.+)-acdc[0-9]+")


def name_collection(parent: str, taken: Container[str]) -> str:
    """Return a name for the collection of one of this request's resubmissions."""
    names = (f"{parent}-acdc{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def parent_of_collection(collection: str) -> str | None:
    """Return the request after which a collection is named, or None if it is not one that the service made."""
    match = _OWN_COLLECTION.fullmatch(collection)
    return match[1] if match else None


def collections_held(collection: str, parent: str) -> list[str]:
    """Return the collection that a resubmission reads, and then its parent's if it is a part of that."""
    if parent_of_collection(collection) == parent:
        return [collection, parent]
    return [collection]
