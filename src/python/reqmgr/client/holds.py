"""The calls on holds."""

from typing import Unpack

from reqmgr.client.transport import Transport, WriteOptions, Written, segment
from reqmgr.model.replies.holds import HoldRow


class HoldCalls(Transport):
    """The calls that list and release holds."""

    def holds(self) -> list[HoldRow]:
        """Return every hold."""
        return self.read("hold")

    def release(self, kind: str, name: str, **options: Unpack[WriteOptions]) -> Written:
        """Remove a hold."""
        return self.write("DELETE", f"hold/{segment(kind)}/{segment(name)}", None, **options)
