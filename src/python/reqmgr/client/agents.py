"""The calls that agents make."""

from typing import Any, Unpack

from reqmgr.client.transport import Transport, WriteOptions, segment


class AgentCalls(Transport):
    def claim(self, team: str, agent: str, **options: Unpack[WriteOptions]) -> dict[str, Any] | None:
        """The `request` that was taken, its `lease` and how long that lasts (`lease_s`); None if none is ready."""
        return next(iter(self.write("POST", "claim", {"team": team, "agent": agent}, **options).result), None)

    def renew(
        self, name: str, lease: str, *, status: str | None = None, note: str | None = None, release: bool = False
    ) -> dict[str, Any]:
        """Keep a request, and perhaps move it to `status`; or `release` it. A stale lease is refused with 409."""
        given = {"lease": lease, "status": status, "note": note, "release": release}
        return dict(self.write("PUT", f"lease/{segment(name)}", given).result[0])

    def lease(self, name: str) -> dict[str, Any] | None:
        """Who has claimed a request, and whether the lease has `expired`."""
        return next(iter(self.read(f"lease/{segment(name)}")), None)

    def leases(self) -> list[dict[str, Any]]:
        """Of every request that an agent is running."""
        return self.read("lease")
