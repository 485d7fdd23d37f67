"""These are the replies about callers and their tokens."""

from typing import TypedDict


class Identity(TypedDict):
    """This says who the server takes the caller for."""

    login: str
    dn: str
    role: str


class TokenRow(TypedDict):
    """This is a named token, without its secret."""

    name: str
    role: str
    teams: list[str]  # An agent's token may claim only for these, if it has any.
    created: int
    created_by: str
    expires: int | None
    expired: bool
    last_used: int | None  # It may be up to a minute behind.


class NewToken(TokenRow):
    """This is a token that has just been created."""

    token: str | None  # The secret. A dry run or a repeated call has none.
