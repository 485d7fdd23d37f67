"""What probes and metrics ask of the service."""

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.model.status import STATUSES
from reqmgr.service.core.context import Service
from reqmgr.store.interface import Query


def check_ready(service: Service) -> None:
    if service.stopping.is_set():
        raise Unavailable(Problem("", "stopping", "this server is stopping"))
    service.store.check()


def requests_by_status(service: Service) -> dict[str, int]:
    return dict.fromkeys(STATUSES, 0) | service.store.count_by_status(Query())
