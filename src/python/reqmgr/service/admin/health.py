"""This module answers what probes and metrics ask of the service."""

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.model.status import STATUSES
from reqmgr.service.admin.restore import refuse_unfinished_restore
from reqmgr.service.core.context import Service
from reqmgr.store.interface import Query


def check_ready(service: Service) -> None:
    """Raise `Unavailable` unless this server should be sent calls."""
    if service.stopping.is_set():
        raise Unavailable(Problem("", "stopping", "this server is stopping"))
    service.store.check()
    refuse_unfinished_restore(service)


def requests_by_status(service: Service) -> dict[str, int]:
    """Return how many requests are in each status, including the statuses that have none."""
    return dict.fromkeys(STATUSES, 0) | service.store.count_by_status(Query())
