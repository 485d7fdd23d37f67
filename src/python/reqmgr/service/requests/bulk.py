"""This module updates, cancels or clones many requests in one call, with a result for each."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from reqmgr.model.problems import Invalid, Problem, refuse
from reqmgr.model.request_types import ORIGINAL_TYPES
from reqmgr.model.status import CANCELLED, cancelling_status
from reqmgr.schemas.bodies import MOST_IN_BULK, BulkChoice, BulkClone, BulkUpdate
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply
from reqmgr.service.reading.queries import query_of
from reqmgr.service.requests.batches import accepted_row, write_to_each
from reqmgr.service.requests.cascade import decide_cancellation
from reqmgr.service.requests.submission import decide_submission
from reqmgr.service.requests.updates import plan_update, read_update, target_status


def bulk_update(service: Service, write: Write, body: BulkUpdate) -> WriteReply:
    """Apply the fields in `set` to each of the chosen requests."""
    fields = body["set"]
    refuse_what_fits_no_type(fields)

    def update(write: Write, name: str) -> Outcome:
        plan = plan_update(service, write, Plan.unchanged(service.load(name)), fields)
        return Outcome([accepted_row(name)], [plan])

    return write_to_each(service, write, lambda: chosen_names(service, body), update)


def bulk_cancel(service: Service, write: Write, body: BulkChoice) -> WriteReply:
    """Reject or abort each of the chosen requests, with its resubmissions."""

    def cancel(write: Write, name: str) -> Outcome:
        outcome = decide_cancellation(service, write, service.load(name))
        return replace(outcome, result=[{**accepted_row(name), **outcome.extra_keys}], extra_keys={})

    def find_names() -> list[str]:
        return _without_those_cancelled_from_above(service, chosen_names(service, body))

    return write_to_each(service, write, find_names, cancel, singly=True)


def bulk_clone(service: Service, write: Write, body: BulkClone) -> WriteReply:
    """Clone each of the chosen requests. The rest of the body means what it does in an operators' file."""
    sections: dict[str, Any] = {key: value for key, value in body.items() if key not in ("names", "query", "set")}

    def clone(write: Write, name: str) -> Outcome:
        outcome = decide_submission(service, write, sections | {"cloneRequest": body["set"] | {"RequestName": name}})
        row = accepted_row(name)
        row["created"] = [outcome.result[0]["request"]]
        if body["cancelSource"]:
            row["moved"] = outcome.extra_keys["moved"]
            row["skipped"] = outcome.extra_keys["skipped"]
        return replace(outcome, result=[row], extra_keys={})

    return write_to_each(service, write, lambda: chosen_names(service, body), clone, singly=True)


def chosen_names(service: Service, choice: BulkChoice) -> list[str]:
    """Return the requests that are named, or those that the query finds with the highest priority first."""
    if "names" in choice:
        return list(dict.fromkeys(choice["names"]))
    names = service.store.find(query_of(choice["query"], "-priority", limit=MOST_IN_BULK + 1))
    if len(names) > MOST_IN_BULK:
        raise Invalid(Problem("names", "too-many", f"one call can change at most {MOST_IN_BULK} requests"))
    return names


def refuse_what_fits_no_type(fields: dict[str, Any]) -> None:
    """Refuse a field that is wrong for every type of request once, rather than for each request."""
    target_status(fields)
    by_type = [read_update(fields, request_type).problems for request_type in ORIGINAL_TYPES]
    wrong_for_all = set.intersection(*({problem.field for problem in problems} for problems in by_type))
    refuse(problem for problem in by_type[0] if problem.field in wrong_for_all)


def _without_those_cancelled_from_above(service: Service, names: list[str]) -> list[str]:
    """Return the names without each resubmission that the cancellation of another of them takes in."""
    summaries = service.store.summaries(names)
    heads = {each.name for each in summaries if each.status in CANCELLED or cancelling_status(each.status)}
    parents = {each.name: each.parent for each in summaries}
    return [name for name in names if heads.isdisjoint(_ancestors(service, name, parents))]


def _ancestors(service: Service, name: str, known_parents: Mapping[str, str | None]) -> Iterator[str]:
    parent = known_parents.get(name)
    while parent:
        yield parent
        found = service.store.summaries([parent])
        parent = found[0].parent if found else None
