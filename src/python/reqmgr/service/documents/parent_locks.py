"""This module lists the parent datasets that active requests read, which MSRuleCleaner must not let go.

A list that lacks a parent lets its data be deleted, while no list at all only makes MSRuleCleaner wait. So the list is
checked against the requests each time it is read, and an incomplete one is never given out.
"""

import orjson

from reqmgr.formats.request_views import VIEWS
from reqmgr.model.problems import Problem, Unavailable
from reqmgr.model.status import KEEPING_INPUT
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.store.interface import Query

# This document lists the inputs whose parents were needed when somebody last stored the locks.
_INPUTS = ("parentlocks-inputs", "stored")


def current_locks(service: Service, stored_locks: list[str]) -> list[str]:
    """Return the stored locks together with every parent that is needed now, or raise `Unavailable`."""
    inputs = _inputs_read_with_parents(service)
    if service.settings.dbs_url:
        return [*stored_locks, *sorted(service.dbs.parents(inputs).difference(stored_locks))]
    covered = service.store.document(*_INPUTS)
    if uncovered := inputs.difference(orjson.loads(covered.body) if covered else ()):
        message = (
            f"a request reads the parents of {min(uncovered)}, and they are not known here; "
            "give this server the setting dbs_url, or store the locks again, as ReqMgr2's BuildParentLock does"
        )
        raise Unavailable(Problem("", "parents-unknown", message))
    return stored_locks


def note_stored_locks(draft: Draft) -> None:
    """Record with a caller's locks which inputs they were made for."""
    draft.put(*_INPUTS, orjson.dumps(sorted(_inputs_read_with_parents(draft.service))))


def note_deleted_locks(draft: Draft) -> None:
    """Record that no input's parents are stored any more."""
    draft.delete(*_INPUTS)


def _inputs_read_with_parents(service: Service) -> set[str]:
    names = service.store.find(Query({"status": sorted(KEEPING_INPUT)}))
    inputs: set[str] = set()
    for _, document in service.store.request_documents(names):
        inputs.update(row.value for row in VIEWS["requestsincludeparents"].rows(orjson.loads(document)))
    return inputs
