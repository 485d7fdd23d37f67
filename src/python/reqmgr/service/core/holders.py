"""This module says who was given a request's work: an agent with a lease, WMCore's work queue, or nobody."""

from dataclasses import dataclass
from enum import Enum, auto

import orjson

from reqmgr.model.cut import since_assignment, work_was_cut
from reqmgr.model.record import LayerKind, Record, moved_to
from reqmgr.model.status import ENDING, LIVE
from reqmgr.service.core.context import Service

LEASE_KIND = "lease"
QUEUE_OUTCOME_KIND = "workqueue-outcome"


class Holder(Enum):
    """This says who was given a request's work since its latest assignment."""

    NOBODY = auto()  # This includes a request that was merely moved to `acquired` by hand.
    AGENT = auto()
    WORK_QUEUE = auto()


@dataclass(frozen=True, slots=True)
class QueueOutcome:
    """This says what the work queue's elements showed when the controller saw a request end."""

    reached_an_agent: bool  # If not, the request has run no job at all.
    ran_to_its_end: bool  # If not, elements failed or were cancelled, and no ACDC document lists their work.


def holder_of(service: Service, record: Record) -> Holder:
    """Return who was given the request's work, whether or not they have finished with it."""
    if _was_leased(service, record):
        return Holder.AGENT
    layers = since_assignment(record.layers)
    if any(layer.kind is LayerKind.STATISTICS for layer in layers):
        return Holder.WORK_QUEUE
    if service.settings.workqueue_url and moved_to("staged", layers):
        return Holder.WORK_QUEUE
    return Holder.NOBODY


def work_is_cut(service: Service, record: Record) -> bool:
    """Return whether the request's work has been cut since its latest assignment, which can then not be corrected."""
    return work_was_cut(since_assignment(record.layers)) or holder_of(service, record) is not Holder.NOBODY


def queue_holds(service: Service, record: Record) -> bool:
    """Return whether WMCore's work queue has a copy of the spec, and may still run jobs and report on them."""
    if record.status not in LIVE and record.status not in ENDING:
        return False
    return holder_of(service, record) is Holder.WORK_QUEUE


def queue_outcome(service: Service, record: Record) -> QueueOutcome | None:
    """Return how the request ended in the work queue, or None if the controller did not see it end there."""
    stored = service.store.document(QUEUE_OUTCOME_KIND, record.name)
    return QueueOutcome(**orjson.loads(stored.body)) if stored else None


def acquisition_of(record: Record) -> str | None:
    """Return the id of the layer that made the request acquired, if one has since its latest assignment."""
    for layer in since_assignment(record.layers):
        if layer.status == "acquired":
            return layer.id
    return None


def _was_leased(service: Service, record: Record) -> bool:
    acquisition = acquisition_of(record)
    if acquisition is None:
        return False
    lease = service.store.document(LEASE_KIND, record.name)
    return lease is not None and orjson.loads(lease.body)["acquisition"] == acquisition
