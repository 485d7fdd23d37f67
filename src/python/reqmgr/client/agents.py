"""The calls that agents make."""

from typing import Unpack

from reqmgr.client.transport import Transport, WriteOptions, segment
from reqmgr.model.replies.agents import GrantedLease, LeaseRow


class AgentCalls(Transport):
    """The calls on claims and leases."""

    def claim(self, team: str, agent: str, **options: Unpack[WriteOptions]) -> GrantedLease | None:
        """Take the team's next request and return its lease, or return None if no request is ready."""
        granted: list[GrantedLease] = self.write("POST", "claim", {"team": team, "agent": agent}, **options).result
        return granted[0] if granted else None

    def renew(
        self, name: str, lease: str, *, status: str | None = None, note: str | None = None, release: bool = False
    ) -> GrantedLease:
        """Keep a request and perhaps move it to `status`, or `release` it. A stale lease is refused with 409."""
        body = {"lease": lease, "status": status, "note": note, "release": release}
        granted: GrantedLease = self.write("PUT", f"lease/{segment(name)}", body).result[0]
        return granted

    def lease(self, name: str) -> LeaseRow | None:
        """Return a request's lease, or None if no agent has claimed it."""
        leases: list[LeaseRow] = self.read(f"lease/{segment(name)}")
        return leases[0] if leases else None

    def leases(self) -> list[LeaseRow]:
        """Return the lease of every request that an agent is running."""
        return self.read("lease")
