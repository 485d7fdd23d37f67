"""Who is calling."""

import hmac
import secrets
from collections.abc import Mapping
from typing import Any

from reqmgr.model.caller import Caller, Role
from reqmgr.service.context import Service

SESSION_COOKIE = "reqmgr_session"


class Identities:
    def __init__(self, service: Service) -> None:
        self._dev_user = service.settings.dev_user
        path = service.settings.data_dir / "admin-token"
        if not path.exists():
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(32))
        self.admin_token = path.read_text().strip()

    def identify(self, headers: Mapping[str, str], environ: Mapping[str, Any]) -> Caller | None:
        if self._dev_user:
            return Caller(self._dev_user, f"/CN={self._dev_user}", Role.ADMIN)
        token = headers.get("authorization", "").removeprefix("Bearer ")
        return (
            Caller("admin", "/CN=admin", Role.ADMIN)
            if hmac.compare_digest(token.encode(), self.admin_token.encode())
            else None
        )
