"""This module finishes the abort of a request that nobody holds, since nobody else would ever report on it."""

import time

from reqmgr.model.status import ABORTED, ENDING
from reqmgr.service.agents.leases import lease_of
from reqmgr.service.controller.duty import Duty, move
from reqmgr.service.core.holders import Holder, holder_of

# Scripts and ReqMgr2's own task make this move themselves, and it would be refused if the controller came first.
_TURN_OF_OTHERS_S = 2
# A release does not change the request, so the controller would not hear of one that comes after the abort.
_LOOK_FOR_RELEASE_S = 30


class FinishAborts(Duty):
    """This duty moves an aborted request that no agent and no work queue holds to `aborted-completed`."""

    name = "aborts"
    statuses = ABORTED & ENDING

    def attend(self, name: str) -> float | None:
        """Finish the request's abort if nobody holds it."""
        request = self.service.load(name)
        record = request.record
        if record.status not in self.statuses or holder_of(self.service, record) is Holder.WORK_QUEUE:
            return None
        lease = lease_of(self.service, request)
        if lease and not lease.released:
            return _LOOK_FOR_RELEASE_S
        age_s = time.time() - record.layers[-1].when
        if 0 <= age_s < _TURN_OF_OTHERS_S:
            return _TURN_OF_OTHERS_S - age_s
        move(self.service, request, "aborted-completed", "no agent or work queue holds it")
        return None
