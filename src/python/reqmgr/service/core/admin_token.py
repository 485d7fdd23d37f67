"""This module gives every secret its form, and keeps the admin's token in the data folder."""

import hashlib
import hmac
import re
import secrets
from contextlib import suppress
from pathlib import Path

from reqmgr.model.problems import Invalid, Problem
from reqmgr.service.core import timers

ADMIN = "admin"
NAME_FORM = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
LINK_LIFE_S = 3600

_SECRET = re.compile(rf"reqmgr_({NAME_FORM})_[0-9a-f]{{48}}")


def new_secret(name: str) -> str:
    """Return a random secret. It carries its holder's name, so that checking it takes one read by key."""
    return f"reqmgr_{name}_{secrets.token_hex(24)}"


def name_in(secret: str) -> str | None:
    """Return the name of a secret's holder, or None if the text is not one of our secrets."""
    match = _SECRET.fullmatch(secret)
    return match[1] if match else None


def digest_of(secret: str) -> str:
    """Return the hash that is stored in place of a secret. A fast hash is enough for 192 random bits."""
    return hashlib.sha256(secret.encode()).hexdigest()


class AdminToken:
    """This is the token with which the operator of this process gets in. It works without the store."""

    def __init__(self, data_dir: Path) -> None:
        self.secret = _read_or_create(data_dir / "admin-token")
        self.digest = digest_of(self.secret)
        # The sign-in link that is printed at start ends up in logs, so it has a secret of its own that expires.
        self.link_secret = new_secret(ADMIN)
        self._link_digest = digest_of(self.link_secret)
        self._link_expires = timers.steady_time() + LINK_LIFE_S

    def accepts(self, digest: str) -> bool:
        """Return whether the digest is that of the admin's token, or of a sign-in link that is still valid."""
        is_link = hmac.compare_digest(digest, self._link_digest) and timers.steady_time() < self._link_expires
        return is_link or hmac.compare_digest(digest, self.digest)


def _read_or_create(path: Path) -> str:
    if not path.exists():
        path.touch(mode=0o600)
    if path.stat().st_mode & 0o077:
        with suppress(OSError):  # A secret that is mounted read-only is its provider's to protect.
            path.chmod(0o600)
    secret = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not re.fullmatch("[!-~]*", secret):
        raise Invalid(Problem(str(path), "invalid", "expected one word of ASCII; delete the file to get a new token"))
    if not secret:
        secret = new_secret(ADMIN)
        path.write_text(secret + "\n")
    return secret
