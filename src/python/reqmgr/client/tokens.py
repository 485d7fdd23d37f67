"""The calls on tokens."""

from typing import Any

from reqmgr.client.transport import Transport, segment


class TokenCalls(Transport):
    def whoami(self) -> dict[str, str]:
        """The `login`, `dn` and `role` that the server takes us for."""
        return dict(self.read("whoami")[0])

    def create_token(self, name: str, role: str) -> str:
        """The secret, which cannot be read again. `role` is reader, ppd, ops or admin."""
        return str(self.write("POST", "token", {"name": name, "role": role}).result[0]["token"])

    def tokens(self) -> list[dict[str, Any]]:
        """Each with `name`, `role`, `created` and `created_by`."""
        return self.read("token")

    def revoke_token(self, name: str) -> None:
        self.write("DELETE", f"token/{segment(name)}", None)
