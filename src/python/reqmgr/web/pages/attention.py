"""This module pairs each family that needs attention with what a person can do for it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from reqmgr.model.caller import Role
from reqmgr.model.replies.campaigns import AttentionRow
from reqmgr.model.status import role_for_status
from reqmgr.service.campaigns.findings import Code
from reqmgr.service.core import holds
from reqmgr.service.core.context import Service
from reqmgr.service.reading import queries
from reqmgr.web.core.routes import DATA, Call
from reqmgr.web.pages.addresses import HOME, hold_api_url, request_url


@dataclass(frozen=True, slots=True)
class Heading:
    """This says how the families with one code are introduced."""

    title: str
    tone: str


# The pages list the codes in this order, which has lost work first.
HEADINGS = {
    Code.MISSING_WORK: Heading("Work is missing", "bad"),
    Code.DECLINED: Heading("Recovery is declined", "bad"),
    Code.NOT_ASSIGNED: Heading("Not assigned", "bad"),
    Code.UNRUNNABLE: Heading("The agent cannot run it", "bad"),
    Code.LEASE_EXPIRED: Heading("The agent has gone", "warning"),
    Code.NO_AGENT: Heading("No agent", "warning"),
    Code.STALLED: Heading("Stalled", "warning"),
    Code.NOT_CLOSED: Heading("Not closed out", "good"),
    Code.HELD: Heading("Held", "ended"),
}


@dataclass(frozen=True, slots=True)
class Action:
    """This is a link to the page at `url`, or else a button that opens `dialog` for a write to `url`."""

    label: str
    url: str
    role: Role = Role.READER
    dialog: str | None = None
    question: str | None = None  # This is the dialog's heading.


@dataclass(frozen=True, slots=True)
class Item:
    """This is a family that needs attention. If the caller can do nothing for it here, there is only its command."""

    row: AttentionRow
    action: Action | None


@dataclass(frozen=True, slots=True)
class Group:
    """This is some of the families that have one code, and how many have it in all."""

    code: Code
    heading: Heading
    items: list[Item]
    total: int


def group_by_code(call: Call, rows: Sequence[AttentionRow], most: int, skip: int = 0) -> list[Group]:
    """Return a group for each code that some row has, with at most `most` of its families after the first `skip`."""
    by_code = defaultdict(list)
    for row in rows:
        by_code[row["code"]].append(row)
    groups = []
    for code, heading in HEADINGS.items():
        if code in by_code:
            shown = by_code[code][skip : skip + most]
            groups.append(Group(code, heading, _with_actions(call, shown), len(by_code[code])))
    return groups


def _with_actions(call: Call, rows: Sequence[AttentionRow]) -> list[Item]:
    summaries, _ = queries.page(call.service, queries.query_of({"name": [row["member"] for row in rows]}))
    statuses = {summary.name: summary.status for summary in summaries}
    items = []
    for row in rows:
        action = _action_for(call.service, row, statuses.get(row["member"]))
        is_allowed = action is not None and call.caller.role >= action.role
        items.append(Item(row, action if is_allowed else None))
    return items


def _action_for(service: Service, row: AttentionRow, status: str | None) -> Action | None:
    name = row["member"]
    code = Code(row["code"])
    if code is Code.HELD:
        return _release(service, name)
    if code is Code.MISSING_WORK:
        return Action("Recover", request_url(name, "failures"), Role.PPD)
    if code is Code.DECLINED:
        return Action("Review", request_url(name, "failures"))
    if code is Code.NOT_CLOSED:
        question = f"Close out {name} and its resubmissions?"
        return Action("Close out", f"{DATA}/request/{name}", role_for_status("closed-out"), "close-out", question)
    if code is Code.UNRUNNABLE:
        return Action("Edit", request_url(name, "edit"), Role.PPD)
    if status == "new":
        return Action("Review", request_url(name), role_for_status("assignment-approved"))
    if status in ("assignment-approved", "failed"):
        return Action("Assign", request_url(name, "assign"), role_for_status("assigned"))
    return None


def _release(service: Service, name: str) -> Action | None:
    request = service.find(name)
    hold = holds.hold_on(service, request.spec) if request else None
    if hold is None:  # It may be held through its sites, of which any one can be released.
        return Action("See holds", f"{HOME}/#holds")
    if hold["who"] is None:  # Only a change to the campaign's document lifts this one.
        return None
    question = f"Release the {hold['kind']} {hold['name']}?"
    return Action("Release", hold_api_url(hold["kind"], hold["name"]), Role.OPS, "release", question)
