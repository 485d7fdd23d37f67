"""This module creates, checks and revokes named tokens. The store keeps only a hash of each secret."""

import hmac
import math
import re
import secrets
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from cachetools import TTLCache, cached
from msgspec import Struct

from reqmgr.model.caller import Caller, Role
from reqmgr.model.problems import Clash, Invalid, NotFound, Problem, Unavailable, quoted, suggestion
from reqmgr.model.replies.tokens import TokenRow
from reqmgr.service.core.admin_token import ADMIN, NAME_FORM, digest_of, name_in, new_secret
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.writes import Outcome, Write, WriteReply, transact
from reqmgr.store.interface import Conflict, Document

ROLES = {role.name.lower(): role for role in Role}
USE_RECORDED_EVERY_S = 60

_KIND = "token"
_USE = "token-use"


class Token(Struct, frozen=True, omit_defaults=True):
    """This is a token as the store keeps it."""

    name: str
    role: str
    digest: str = msgspec.field(name="sha256")
    created: int = 0
    created_by: str = ""
    expires: int | None = None
    teams: tuple[str, ...] = ()

    @property
    def caller(self) -> Caller:
        """Return the caller that the token's holder acts as."""
        return Caller(self.name, f"/CN={self.name}", ROLES[self.role], self.teams)


def token_for(service: Service, secret: str) -> Token | None:
    """Return the token that a secret belongs to, or None if it belongs to none that is in force."""
    digest = digest_of(secret)
    if service.admin_token.accepts(digest):
        return _admin_token(service)
    name = name_in(secret)
    return token_in_force(service, name, digest) if name else None


def token_in_force(service: Service, name: str, digest: str) -> Token | None:
    """Return the named token if it has this digest and has not expired, and count that as a use of it.

    Nothing is cached, so a revocation counts from the next call.
    """
    if name == ADMIN:
        admin = _admin_token(service)
        return admin if hmac.compare_digest(admin.digest, digest) else None
    document = service.store.document(_KIND, name)
    if document is None:
        return None
    token = _parse(document)
    if not hmac.compare_digest(token.digest, digest) or _has_expired(service, token):
        return None
    _record_use(service, token)
    return token


def create_token(
    service: Service, write: Write, name: str, role: str, expires_in_s: int | None = None, teams: Sequence[str] = ()
) -> WriteReply:
    """Create a token, and return it with its secret. A dry run or a repeated call has None for the secret."""
    write.caller.require(Role.ADMIN, "creating a token")
    if name.lower() == ADMIN:
        raise Invalid(Problem("name", "reserved", "admin is the name of the token in the data folder"))
    if ROLES[role] is not Role.AGENT and teams:
        raise Invalid(Problem("teams", "invalid", "only a token with the role agent can be limited to teams"))
    secret = new_secret(name)
    now = time.time()
    expires = math.ceil(now + expires_in_s) if expires_in_s else None
    token = Token(name, role, digest_of(secret), int(now), write.caller.login, expires, tuple(dict.fromkeys(teams)))

    def decide() -> Outcome:
        draft = Draft(service)
        if draft.document(_KIND, name):
            raise Clash(Problem("name", "taken", f"there is already a token named {name}; revoke it first"))
        draft.put(_KIND, name, msgspec.json.encode(token))
        row = _row(service, token)
        shown = {**row, "token": None if write.dry_run else secret}
        return Outcome([shown], draft=draft, result_if_repeated=[{**row, "token": None}])

    return transact(service, write, decide)


def list_tokens(service: Service, caller: Caller) -> list[TokenRow]:
    """Return the named tokens, expired ones too, without their secrets or hashes."""
    caller.require(Role.ADMIN, "listing tokens")
    tokens = [_parse(document) for document in service.store.documents(_KIND)]
    return [_row(service, token) for token in tokens]


def revoke_token(service: Service, write: Write, name: str) -> WriteReply:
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

    return transact(service, write, decide)


def _admin_token(service: Service) -> Token:
    return Token(ADMIN, "admin", service.admin_token.digest)


def _parse(document: Document) -> Token:
    return msgspec.json.decode(document.body, type=Token)


def _has_expired(service: Service, token: Token) -> bool:
    if token.expires is None:
        return False
    return service.timers.seconds_left(_KIND, token.digest, token.expires, token.expires - token.created) <= 0


def _row(service: Service, token: Token) -> TokenRow:
    uses = service.store.documents(_USE, f"{token.name}:{token.digest}:")
    return TokenRow(
        name=token.name,
        role=token.role,
        teams=list(token.teams),
        created=token.created,
        created_by=token.created_by,
        expires=token.expires,
        expired=_has_expired(service, token),
        last_used=max((msgspec.json.decode(use.body)["time"] for use in uses), default=None),
    )


@cached(TTLCache(10_000, USE_RECORDED_EVERY_S), key=lambda _, token: token.digest, lock=threading.Lock())
def _record_use(service: Service, token: Token) -> None:
    """Store the time in place of the earlier uses of this name. The cache keeps most calls from getting here.

    The key is random, since a replica may write only where no other process can. A failure does not fail the call.
    """
    key = f"{token.name}:{token.digest}:{secrets.token_hex(8)}"
    with suppress(Conflict, Unavailable):
        earlier = list(service.store.documents(_USE, f"{token.name}:"))
        service.store.put_document(Document(_USE, key, 1, msgspec.json.encode({"time": int(time.time())})), None)
        for use in earlier:
            service.store.delete_document(_USE, use.key, use.version)
