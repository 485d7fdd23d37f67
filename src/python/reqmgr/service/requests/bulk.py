"""Updates, cancels or clones many requests in one call, with a result for each."""

from typing import Any

from reqmgr.model.problems import Invalid, Problem, refuse
from reqmgr.model.request_types import ORIGINAL_TYPES
from reqmgr.schemas.bodies import MOST_IN_BULK, BulkChoice, BulkUpdate
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply
from reqmgr.service.reading.queries import query_of
from reqmgr.service.requests.batches import accepted_row, write_to_each
from reqmgr.service.requests.updates import plan_update, read_update, target_status


def bulk_update(service: Service, write: Write, body: BulkUpdate) -> WriteReply:
    """Apply the fields in `set` to each of the chosen requests."""
    fields = body["set"]
    _refuse_what_fits_no_type(fields)

    def update(write: Write, name: str) -> Outcome:
        plan = plan_update(service, write, Plan.unchanged(service.load(name)), fields)
        return Outcome([accepted_row(name)], [plan])

    return write_to_each(service, write, lambda: chosen_names(service, body), update)


def chosen_names(service: Service, choice: BulkChoice) -> list[str]:
    """Return the requests that are named, or those that the query finds with the highest priority first."""
    if "names" in choice:
        return list(dict.fromkeys(choice["names"]))
    names = service.store.find(query_of(choice["query"], "-priority", limit=MOST_IN_BULK + 1))
    if len(names) > MOST_IN_BULK:
        raise Invalid(Problem("names", "too-many", f"one call can change at most {MOST_IN_BULK} requests"))
    return names


def _refuse_what_fits_no_type(fields: dict[str, Any]) -> None:
    """Refuse a field that is wrong for every type of request once, rather than for each request."""
    target_status(fields)
    by_type = [read_update(fields, request_type).problems for request_type in ORIGINAL_TYPES]
    wrong_for_all = set.intersection(*({problem.field for problem in problems} for problems in by_type))
    refuse(problem for problem in by_type[0] if problem.field in wrong_for_all)
