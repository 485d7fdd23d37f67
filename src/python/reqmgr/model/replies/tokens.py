"""The replies about callers and their tokens."""

from typing import TypedDict


class Identity(TypedDict):
    """Who the server takes the caller for."""

    login: str
    dn: str
    role: str


class TokenRow(TypedDict):
    """A named token, without its secret."""

    name: str
    role: str
    created: int
    created_by: str
