"""This module changes several requests for one of ReqMgr2's forms.

The form ignores the reply, so all change or none does.
"""

from dataclasses import replace
from typing import Any

from reqmgr.model.problems import Invalid, NotFound, Problem, TooLarge, refuse
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import ExtraKeys, Outcome, Write, WriteReply, transact
from reqmgr.service.requests.batches import SizeOfPlans
from reqmgr.service.requests.use_cases import decide_update

MOST_MB_AT_ONCE = 16  # All other writes wait while this much is stored.
MOST_TASKS_AT_ONCE = 50_000  # Each takes about 4 kB of memory until the commit.


def multi_update(service: Service, write: Write, body: dict[str, Any]) -> WriteReply:
    """Apply one update to several requests. The body has passed `schemas.bodies.MULTI_UPDATE`."""
    ids = [each for each in body["ids"] if each != "request-all"]  # That is the form's box that ticks the others.
    names = list(dict.fromkeys(each.removeprefix("request-") for each in ids))
    if write.if_match is not None:
        raise Invalid(Problem("If-Match", "invalid", "a revision belongs to one request, so this call takes none"))
    # A form sends its blank fields too.
    fields = {key: value for key, value in body.items() if key not in ("ids", "new_status") and value != ""}
    if status := body.get("new_status"):
        fields["RequestStatus"] = status
    return transact(service, write, lambda: _decide(service, write, names, fields))


def _decide(service: Service, write: Write, names: list[str], fields: dict[str, Any]) -> Outcome:
    outcomes = []
    problems = []
    size = SizeOfPlans()
    for name in names:
        try:
            outcome = decide_update(service, write, name, fields)
        except (Invalid, NotFound) as refusal:
            problems += [replace(each, message=f"for {name}: {each.message}") for each in refusal.problems]
            continue
        outcomes.append(outcome)
        size.add(outcome.plans)
        if size.record_bytes > MOST_MB_AT_ONCE * 2**20 or size.tasks > MOST_TASKS_AT_ONCE:
            limits = f"{MOST_MB_AT_ONCE} MB or {MOST_TASKS_AT_ONCE} tasks"
            message = f"together, these requests are past the limit of {limits}; choose fewer, or use `bulk`"
            raise TooLarge(Problem("ids", "too-large", message))
    refuse(problems)

    plans = {}
    for outcome in outcomes:
        plans.update({plan.name: plan for plan in outcome.plans[1:]})
    # A request that is listed may also be reached by another's cascade. Its own plan counts.
    for outcome in outcomes:
        own_plan = outcome.plans[0]
        plans[own_plan.name] = own_plan
    result = [{name: "OK"} for name in names]
    return Outcome(result, list(plans.values()), _cascade_rows(outcomes), about_many=True)


def _cascade_rows(outcomes: list[Outcome]) -> ExtraKeys:
    """Return the `moved` and `skipped` of all the cascades together, with each request once in each."""
    cascades = [outcome.extra_keys for outcome in outcomes if outcome.extra_keys]
    if not cascades:
        return {}
    moved = {row["request"]: row for cascade in cascades for row in cascade["moved"]}
    skipped = {row["request"]: row for cascade in cascades for row in cascade["skipped"]}
    return {"moved": list(moved.values()), "skipped": list(skipped.values())}
