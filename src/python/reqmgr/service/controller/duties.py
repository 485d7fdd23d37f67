"""This module lists the controller's duties, and starts and stops them."""

from reqmgr.service.controller.aborts import FinishAborts
from reqmgr.service.controller.digests import KeepDigests
from reqmgr.service.controller.duty import Duty
from reqmgr.service.controller.loop import DutyLoop
from reqmgr.service.controller.policies import FollowPolicies, TuneRequests
from reqmgr.service.controller.transferor import TellTransferor
from reqmgr.service.controller.work_queue import FollowWorkQueue
from reqmgr.service.core.context import Service
from reqmgr.service.ledger.standing import save_digests

_LONGEST_STOP_S = 1


def duties_of(service: Service) -> list[Duty]:
    """Return the duties that the settings call for."""
    settings = service.settings
    duties: list[Duty] = [FinishAborts(service), KeepDigests(service), FollowPolicies(service), TuneRequests(service)]
    if settings.workqueue_url:
        duties.append(FollowWorkQueue(service, settings.workqueue_url))
    if settings.ms_transferor_url:
        duties.append(TellTransferor(service, settings.ms_transferor_url))
    return duties


class Controller:
    """The controller runs every duty from `start` to `stop`. On a replica each of them ends at once."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._loops = [DutyLoop(duty) for duty in duties_of(service)]

    def start(self) -> None:
        """Start a thread for each duty."""
        for loop in self._loops:
            loop.start()

    def stop(self) -> None:
        """Tell the service to stop, and wait briefly for the duties. One that is cut off goes on at the next start."""
        self._service.stopping.set()
        with self._service.written:
            self._service.written.notify_all()
        for loop in self._loops:
            if loop.is_alive():
                loop.join(_LONGEST_STOP_S)
        save_digests(self._service)
