"""Named tokens. The store keeps only a hash of each secret."""

import hmac
import re
import time
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import orjson

from reqmgr.model.caller import Caller, Role
from reqmgr.model.problems import Clash, Invalid, NotFound, Problem, quoted, refuse, suggestion
from reqmgr.service.core.admin_token import ADMIN, NAME_FORM, digest_of, name_in, new_secret
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.writes import Outcome, Write, transact

__all__ = ["NAME_FORM", "ROLES", "Token", "create_token", "list_tokens", "revoke_token", "token_for", "token_in_force"]

ROLES = {role.name.lower(): role for role in Role}

_KIND = "token"
_FIELDS = ("name", "role")


@dataclass(frozen=True, slots=True)
class Token:
    """A token that is in force."""

    name: str
    role: Role
    digest: str

    @property
    def caller(self) -> Caller:
        """Return the caller that the token's holder acts as."""
        return Caller(self.name, f"/CN={self.name}", self.role)


class TokenRow(TypedDict):
    """A token as an admin sees it."""

    name: str
    role: str
    created: int
    created_by: str
    token: NotRequired[str | None]  # Only the first reply to the call that creates a token has its secret.


def token_for(service: Service, secret: str) -> Token | None:
    """Return the token that a secret belongs to, or None if it belongs to none that is in force."""
    digest = digest_of(secret)
    if service.admin_token.accepts(digest):
        return Token(ADMIN, Role.ADMIN, service.admin_token.digest)
    name = name_in(secret)
    return token_in_force(service, name, digest) if name else None


def token_in_force(service: Service, name: str, digest: str) -> Token | None:
    """Return the named token if it has this digest. Nothing is cached, so a revocation counts from the next call."""
    if name == ADMIN:
        token = Token(ADMIN, Role.ADMIN, service.admin_token.digest)
    elif document := service.store.document(_KIND, name):
        stored = orjson.loads(document.body)
        token = Token(name, ROLES[stored["role"]], stored["sha256"])
    else:
        return None
    return token if hmac.compare_digest(token.digest, digest) else None


def create_token(service: Service, write: Write, body: dict[str, Any]) -> TokenRow:
    """Create a token, and return it with its secret. A dry run or a repeated call has None for the secret."""
    write.caller.require(Role.ADMIN, "creating a token")
    name, role = _read_name_and_role(body)

    def decide() -> Outcome:
        draft = Draft(service)
        if draft.document(_KIND, name):
            raise Clash(Problem("name", "taken", f"there is already a token named {name}; revoke it first"))
        row = TokenRow(name=name, role=role, created=int(time.time()), created_by=write.caller.login)
        secret = new_secret(name)
        draft.put(_KIND, name, orjson.dumps({**row, "sha256": digest_of(secret)}))
        shown = {**row, "token": None if write.dry_run else secret}
        return Outcome([shown], draft=draft, result_if_repeated=[{**row, "token": None}])

    created: TokenRow = transact(service, write, decide)["result"][0]
    return created


def list_tokens(service: Service, caller: Caller) -> list[TokenRow]:
    """Return the named tokens, without their secrets or hashes."""
    caller.require(Role.ADMIN, "listing tokens")
    rows = []
    for document in service.store.documents(_KIND):
        stored = orjson.loads(document.body)
        del stored["sha256"]
        rows.append(stored)
    return rows


def revoke_token(service: Service, write: Write, name: str) -> None:
    """Delete a named token, which also ends the browser sessions that it opened."""
    write.caller.require(Role.ADMIN, "revoking a token")
    if name == ADMIN:
        message = "to replace the admin token, delete the file admin-token and restart"
        raise Invalid(Problem("name", "reserved", message))

    def decide() -> Outcome:
        draft = Draft(service)
        if not (re.fullmatch(NAME_FORM, name) and draft.document(_KIND, name)):
            nearest = suggestion(name, (document.key for document in service.store.documents(_KIND)))
            raise NotFound(Problem("name", "not-found", f"there is no token named {quoted(name)}{nearest}"))
        draft.delete(_KIND, name)
        return Outcome([{name: "OK"}], draft=draft)

    transact(service, write, decide)


def _read_name_and_role(body: dict[str, Any]) -> tuple[str, str]:
    unknown = [key[:100] for key in body if key not in _FIELDS][:20]
    problems = [Problem(key, "unknown", f"not a field of a token{suggestion(key, _FIELDS)}") for key in unknown]
    name = _stripped(body.get("name"))
    role = _stripped(body.get("role")).lower()
    if not re.fullmatch(NAME_FORM, name):
        expected = "up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit"
        problems.append(Problem("name", "invalid", f"expected {expected}, got {quoted(body.get('name'))}"))
    elif name.lower() == ADMIN:
        problems.append(Problem("name", "reserved", "admin is the name of the token in the data folder"))
    if role not in ROLES:
        message = f"expected one of {', '.join(ROLES)}, got {quoted(body.get('role'))}"
        problems.append(Problem("role", "invalid", message))
    refuse(problems)
    return name, role


def _stripped(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""
