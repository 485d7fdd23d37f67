"""ReqMgr2's way for a form to change several requests. Its callers do not read the reply, so all change or none."""

from dataclasses import replace
from typing import Any

from reqmgr.model.problems import Invalid, NotFound, Problem, refuse
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Outcome, Write, WriteReply, transact
from reqmgr.service.requests.use_cases import decide_update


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
    outcomes, problems = [], []
    for name in names:
        try:
            outcomes.append(decide_update(service, write, name, fields))
        except (Invalid, NotFound) as refusal:
            problems += [replace(each, message=f"for {name}: {each.message}") for each in refusal.problems]
    refuse(problems)
    # A request that is listed may also be reached by another's cascade. Its own plan counts.
    plans = {plan.name: plan for outcome in outcomes for plan in outcome.plans[1:]}
    plans |= {outcome.plans[0].name: outcome.plans[0] for outcome in outcomes}
    beside = {
        member: list({row["request"]: row for each in outcomes for row in each.beside[member]}.values())
        for member in (outcomes[0].beside if outcomes else ())
    }
    return Outcome([{name: "OK"} for name in names], list(plans.values()), beside, about_many=True)
