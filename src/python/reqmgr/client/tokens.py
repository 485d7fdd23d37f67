"""These are the calls on tokens."""

from collections.abc import Sequence

from reqmgr.client.transport import Transport, segment
from reqmgr.model.replies.tokens import Identity, TokenRow


class TokenCalls(Transport):
    """These are the calls on the caller's identity and on named tokens."""

    def whoami(self) -> Identity:
        """Return who the server takes the caller for."""
        identity: Identity = self.read("whoami")[0]
        return identity

    def create_token(self, name: str, role: str, *, teams: Sequence[str] = (), expires_in_s: int | None = None) -> str:
        """Create a token and return its secret, which cannot be read again. It lasts until revoked, unless it expires.

        The role is agent, reader, ppd, ops or admin. An agent with `teams` may claim only for those.
        """
        body = {"name": name, "role": role, "teams": teams or None, "expires_in_s": expires_in_s}
        return str(self.write("POST", "token", body).result[0]["token"])

    def tokens(self) -> list[TokenRow]:
        """Return the named tokens, with when each expires and when it was last used."""
        return self.read("token")

    def revoke_token(self, name: str) -> None:
        """Revoke a token and the browser sessions that it opened."""
        self.write("DELETE", f"token/{segment(name)}", None)
