"""These are the calls that agents make."""

from collections.abc import Sequence
from typing import Unpack

from reqmgr.client.transport import Transport, WriteOptions, segment
from reqmgr.model.replies.agents import GrantedLease, InputTotals, LeaseRow


class AgentCalls(Transport):
    """These are the calls on claims and leases."""

    def claim(
        self,
        team: str,
        agent: str,
        *,
        sites: Sequence[str] = (),
        setup: str | None = None,
        reports_every_task: bool = False,
        **options: Unpack[WriteOptions],
    ) -> GrantedLease | None:
        """Take the team's next request that can run at one of `sites`. Return its lease, or None if none is ready."""
        body = {"team": team, "agent": agent, "sites": sites, "setup": setup, "reports_every_task": reports_every_task}
        granted: list[GrantedLease] = self.write("POST", "claim", body, **options).result
        return granted[0] if granted else None

    def renew(
        self,
        name: str,
        lease: str,
        *,
        status: str | None = None,
        note: str | None = None,
        release: bool = False,
        unrunnable: str | None = None,
        totals: InputTotals | None = None,
    ) -> GrantedLease:
        """Keep a request and perhaps move it to `status`, or let it go. A stale lease is refused with 409.

        `unrunnable` releases the request with that reason, and the agent is not given it again until something changes.
        """
        body = {
            "lease": lease,
            "status": status,
            "note": note,
            "release": release,
            "unrunnable": unrunnable,
            "totals": totals,
        }
        granted: GrantedLease = self.write("PUT", f"lease/{segment(name)}", body).result[0]
        return granted

    def lease(self, name: str) -> LeaseRow | None:
        """Return a request's lease, or None if no agent has claimed it."""
        leases: list[LeaseRow] = self.read(f"lease/{segment(name)}")
        return leases[0] if leases else None

    def leases(self) -> list[LeaseRow]:
        """Return the lease of every request that an agent is running."""
        return self.read("lease")
