"""These are the calls on holds."""

from typing import Unpack

from reqmgr.client.transport import Transport, WriteOptions, Written, segment
from reqmgr.model.replies.holds import HoldKind, HoldRow


class HoldCalls(Transport):
    """These are the calls that list, put and release holds."""

    def holds(self) -> list[HoldRow]:
        """Return every hold."""
        return self.read("hold")

    def hold(self, kind: HoldKind, name: str, reason: str, **options: Unpack[WriteOptions]) -> Written:
        """Keep the work of a request, a campaign, a team or a site from being claimed and from starting jobs."""
        return self.write("PUT", f"hold/{segment(kind)}/{segment(name)}", {"reason": reason}, **options)

    def release(self, kind: HoldKind, name: str, **options: Unpack[WriteOptions]) -> Written:
        """Remove a hold."""
        return self.write("DELETE", f"hold/{segment(kind)}/{segment(name)}", None, **options)
