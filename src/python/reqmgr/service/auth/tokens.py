"""Tokens: the admin's, kept in the data folder, and named ones, of which the store keeps only a hash."""

import hashlib
import hmac
import re
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from reqmgr.model.caller import Caller, Role
from reqmgr.model.problems import Clash, NotFound, Problem, quoted, refuse, suggestion
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Write
from reqmgr.store.interface import Conflict, Document

ADMIN = "admin"
NAME_FORM = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
ROLES = {role.name.lower(): role for role in Role}
LINK_LIFE_S = 3600

_KIND = "token"
_SECRET = re.compile(rf"reqmgr_({NAME_FORM})_[0-9a-f]{{48}}")


@dataclass(frozen=True, slots=True)
class Token:
    name: str
    role: Role
    digest: str

    @property
    def caller(self) -> Caller:
        return Caller(self.name, f"/CN={self.name}", self.role)


class AdminToken:
    """This process's own way in, which needs no store."""

    def __init__(self, service: Service) -> None:
        self.secret = _read_or_make(service.settings.data_dir / "admin-token")
        self.token = Token(ADMIN, Role.ADMIN, digest_of(self.secret))
        # What is printed at start ends up in logs, so it is a stand-in that expires.
        self.link_secret = new_secret(ADMIN)
        self._link_digest, self._link_expires = digest_of(self.link_secret), time.time() + LINK_LIFE_S

    def accepts(self, digest: str) -> bool:
        is_link = hmac.compare_digest(digest, self._link_digest) and time.time() < self._link_expires
        return is_link or hmac.compare_digest(digest, self.token.digest)


def new_secret(name: str) -> str:
    """It carries its holder's name, so that checking it takes one read by key."""
    return f"reqmgr_{name}_{secrets.token_hex(24)}"


def name_in(secret: str) -> str | None:
    match = _SECRET.fullmatch(secret)
    return match[1] if match else None


def digest_of(secret: str) -> str:
    """192 random bits cannot be guessed, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def token_for(service: Service, secret: str) -> Token | None:
    admin, digest = service.part(AdminToken), digest_of(secret)
    if admin.accepts(digest):
        return admin.token
    name = name_in(secret)
    return token_in_force(service, name, digest) if name else None


def token_in_force(service: Service, name: str, digest: str) -> Token | None:
    """Never cached: a revocation counts from the next call, in every process."""
    if name == ADMIN:
        token = service.part(AdminToken).token
    elif document := service.store.document(_KIND, name):
        stored = orjson.loads(document.body)
        token = Token(name, ROLES[stored["role"]], stored["sha256"])
    else:
        return None
    return token if hmac.compare_digest(token.digest, digest) else None


def create_token(service: Service, write: Write, said: dict[str, Any]) -> dict[str, Any]:
    """The only reply that ever holds the secret."""
    write.caller.require(Role.ADMIN, "creating a token")
    name, role = _name_and_role(said)
    taken = Clash(Problem("name", "taken", f"there is already a token named {name}; revoke it first"))
    if service.store.document(_KIND, name):
        raise taken
    listed = {"name": name, "role": role, "created": int(time.time()), "created_by": write.caller.login}
    if write.dry_run:
        return listed | {"token": None}
    secret = new_secret(name)
    try:
        service.store.put_document(Document(_KIND, name, 1, orjson.dumps(listed | {"sha256": digest_of(secret)})), None)
    except Conflict:
        raise taken from None
    return listed | {"token": secret}


def list_tokens(service: Service, caller: Caller) -> list[dict[str, Any]]:
    caller.require(Role.ADMIN, "listing tokens")
    stored = (orjson.loads(document.body) for document in service.store.documents(_KIND))
    return [{key: value for key, value in each.items() if key != "sha256"} for each in stored]


def revoke_token(service: Service, write: Write, name: str) -> None:
    write.caller.require(Role.ADMIN, "revoking a token")
    if name == ADMIN:
        refuse([Problem("name", "reserved", "to replace the admin token, delete the file admin-token and restart")])
    document = service.store.document(_KIND, name) if re.fullmatch(NAME_FORM, name) else None
    if document is None:
        nearest = suggestion(name, (each.key for each in service.store.documents(_KIND)))
        raise NotFound(Problem("name", "not-found", f"there is no token named {quoted(name)}{nearest}"))
    if not write.dry_run:
        with suppress(Conflict):  # Tokens are never edited, so someone else has just revoked it.
            service.store.delete_document(_KIND, name, document.version)


def _name_and_role(said: dict[str, Any]) -> tuple[str, str]:
    known = ("name", "role")
    unknown = [key[:100] for key in said if key not in known][:20]
    problems = [Problem(key, "unknown", f"not a field of a token{suggestion(key, known)}") for key in unknown]
    name, role = (value.strip() if isinstance(value := said.get(key), str) else "" for key in known)
    if not re.fullmatch(NAME_FORM, name):
        expected = "up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit"
        problems.append(Problem("name", "invalid", f"expected {expected}, got {quoted(said.get('name'))}"))
    elif name.lower() == ADMIN:
        problems.append(Problem("name", "reserved", "admin is the name of the token in the data folder"))
    if role.lower() not in ROLES:
        message = f"expected one of {', '.join(ROLES)}, got {quoted(said.get('role'))}"
        problems.append(Problem("role", "invalid", message))
    refuse(problems)
    return name, role.lower()


def _read_or_make(path: Path) -> str:
    if not path.exists():
        path.touch(mode=0o600)
    if path.stat().st_mode & 0o077:
        with suppress(OSError):  # A secret mounted read-only is its provider's to protect.
            path.chmod(0o600)
    secret = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not re.fullmatch("[!-~]*", secret):
        refuse([Problem(str(path), "invalid", "expected one word of ASCII; delete the file to get a new token")])
    if not secret:
        secret = new_secret(ADMIN)
        path.write_text(secret + "\n")
    return secret
