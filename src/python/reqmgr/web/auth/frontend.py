"""This module reads the headers in which the CMS front end says who is calling."""

import hmac
import re
from collections.abc import Mapping

from reqmgr.model.caller import Caller, Role
from reqmgr.model.problems import Forbidden, Problem

_SIGNATURE = "cms-authn-hmac"
_ADMINS = ("admin", "developer", "web-service")
# A caller has the first of our roles for which they hold any of its CMS roles in any of its groups.
_LEVELS = (
    (Role.ADMIN, _ADMINS, {"group:reqmgr", "group:facops"}),
    (Role.OPS, (*_ADMINS, "production-operator"), {"group:reqmgr", "group:facops", "group:dataops"}),
    (Role.PPD, (*_ADMINS, "production-operator", "data-manager"), {"group:reqmgr", "group:facops", "group:dataops"}),
    (Role.AGENT, ("agent",), {"group:reqmgr"}),
)


def signature(key: bytes, headers: Mapping[str, str]) -> str:
    """Return the front end's signature of the headers. They hold one character for each byte, as WSGI gives them."""
    headers = {name.lower(): value for name, value in headers.items()}
    names = sorted(name for name in headers if name.startswith(("cms-authn", "cms-authz")) and name != _SIGNATURE)
    lengths = "".join(f"h{len(name):x}v{len(headers[name]):x}" for name in names)
    contents = "".join(name + headers[name] for name in names)
    return hmac.digest(key, f"{lengths}#{contents}".encode("latin-1"), "sha1").hex()


def frontend_caller(key: bytes, headers: Mapping[str, str]) -> Caller | None:
    """Return the caller whom the front end vouches for, or None. A wrong signature is refused."""
    if headers.get("cms-auth-status", "").lower() != "ok":
        return None
    if not hmac.compare_digest(signature(key, headers).encode(), headers.get(_SIGNATURE, "").encode()):
        raise Forbidden(Problem(_SIGNATURE, "bad-signature", "the front end's headers do not match their signature"))
    login = _text(headers.get("cms-authn-login", ""))
    dn = _text(headers.get("cms-authn-dn", ""))
    if not (login or dn):
        return None
    return Caller(login or common_name(dn), dn or f"/CN={login}", _role(headers))


def common_name(subject: str) -> str:
    """Return the last CN, without any e-mail address that follows it. It stands in for a login."""
    return re.split(r"[/,]\w+=", subject.rpartition("CN=")[2])[0] or subject


def _role(headers: Mapping[str, str]) -> Role:
    for level, roles, groups in _LEVELS:
        if any(not groups.isdisjoint(headers.get(f"cms-authz-{role}", "").split()) for role in roles):
            return level
    return Role.READER


def _text(value: str) -> str:
    return value.encode("latin-1").decode(errors="replace")
