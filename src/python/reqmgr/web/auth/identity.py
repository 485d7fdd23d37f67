"""This module finds out who is calling. The first kind of credentials that a call carries decides."""

import base64
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, urlencode

from reqmgr.model.caller import Caller, Role
from reqmgr.model.problems import Forbidden, Invalid, Problem, Unauthenticated
from reqmgr.service.auth.sessions import ReplicaPass, is_replica_pass, session_caller
from reqmgr.service.auth.tokens import ROLES, token_for
from reqmgr.service.core.context import Service
from reqmgr.web.auth.frontend import common_name, frontend_caller
from reqmgr.web.auth.signin import UNKNOWN_TOKEN, session_secret

CLIENT_SUBJECT = "reqmgr.client_subject"  # In the WSGI environment, where no header can put it.
NOBODY = "nobody"  # In place of the subject, for a proxy that stands for no one. A real subject starts with a slash.
RELAY_HEADER = "reqmgr-relay"


class Identities:
    """This class checks credentials of every kind that the settings allow."""

    def __init__(self, service: Service) -> None:
        settings = service.settings
        self._service = service
        self._dev_caller = settings.dev_user and Caller(settings.dev_user, f"/CN={settings.dev_user}", Role.ADMIN)
        self._certificate_roles = {dn: ROLES[role.lower()] for dn, role in settings.certificate_roles.items()}
        self._frontend_key = settings.frontend_key_file.read_bytes() if settings.frontend_key_file else None
        if self._frontend_key is not None and not self._frontend_key.strip():
            raise Invalid(Problem("frontend_key_file", "invalid", "the file is empty, so anyone could sign headers"))
        self._replica_pass = ReplicaPass(service)
        _ = service.admin_token  # Its file must be there before the first call.

    def identify(self, headers: Mapping[str, str], environ: Mapping[str, Any], required: bool = False) -> Caller | None:
        """Return the caller, or None. Bad credentials are refused if a caller is `required`, and else count as none."""
        try:
            return self._dev_caller or self._caller(headers, environ)
        except (Unauthenticated, Forbidden):
            if required:
                raise
            return None

    def vouch(self, caller: Caller) -> dict[str, str]:
        """Return the header with which a replica tells the writer who called, since it cannot pass a certificate on."""
        claimed = {"login": caller.login, "dn": caller.dn, "role": caller.role.name.lower(), "team": caller.teams}
        return {RELAY_HEADER: f"{self._replica_pass.secret()} {urlencode(claimed, doseq=True)}"}

    def _caller(self, headers: Mapping[str, str], environ: Mapping[str, Any]) -> Caller | None:
        if relayed := headers.get(RELAY_HEADER):
            return self._by_replica(relayed)
        # Before tokens, because the front end passes on the bearer tokens that it has checked itself.
        if self._frontend_key and (caller := frontend_caller(self._frontend_key, headers)):
            return caller
        if authorization := headers.get("authorization"):
            return self._by_token(authorization)
        if (session := session_secret(headers)) and (caller := session_caller(self._service, session)):
            return caller
        subject = environ.get(CLIENT_SUBJECT)
        return self._by_certificate(subject) if subject else None

    def _by_replica(self, relayed: str) -> Caller:
        secret, _, encoded = relayed.partition(" ")
        values = parse_qs(encoded) if is_replica_pass(self._service, secret) else {}
        teams = tuple(values.pop("team", ()))
        claimed = {key: value for key, (value, *_) in values.items()}
        if claimed.keys() != {"login", "dn", "role"} or claimed["role"] not in ROLES:
            message = "this call does not come from a replica that shares this server's store"
            raise Forbidden(Problem(RELAY_HEADER, "unknown-replica", message))
        return Caller(claimed["login"], claimed["dn"], ROLES[claimed["role"]], teams)

    def _by_token(self, authorization: str) -> Caller:
        token = token_for(self._service, _secret_in(authorization))
        if token is None:
            raise Unauthenticated(Problem("Authorization", "unknown-token", UNKNOWN_TOKEN))
        return token.caller

    def _by_certificate(self, subject: str) -> Caller:
        if subject == NOBODY:
            message = "this proxy's policy does not pass its issuer's rights on; make one that inherits them all"
            raise Forbidden(Problem("", "restricted-proxy", message))
        role = self._certificate_roles.get(subject, self._certificate_roles.get("*"))
        if role is None:
            message = f"the certificate {subject} has no role; list it in the setting certificate_roles"
            raise Forbidden(Problem("", "unknown-certificate", message))
        return Caller(common_name(subject), subject, role)


def _secret_in(authorization: str) -> str:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credentials).decode().partition(":")[2].strip()
        except ValueError:
            pass
    message = "expected `Bearer TOKEN`, or Basic with a token as the password"
    raise Unauthenticated(Problem("Authorization", "malformed", message))
