"""This module switches the acts of a campaign's policy on and off, and shows what the policy would do now."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import orjson

from reqmgr.model.auxiliary import CAMPAIGNS
from reqmgr.model.caller import Role
from reqmgr.model.policy import Act
from reqmgr.model.problems import NotFound, Problem, Stale, quoted
from reqmgr.model.replies.campaigns import DueActRow, PolicyRow
from reqmgr.service.campaigns.acting import rehearse
from reqmgr.service.campaigns.campaign import Campaign, policy_in
from reqmgr.service.campaigns.families import FamilySummary, find_families, hold_on_family, unarchived
from reqmgr.service.campaigns.outlook import find_outlook, needs_dry_runs
from reqmgr.service.campaigns.tuning import TUNABLE, due_tuning, seconds_until_next_tuning
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.outlooks import DueAct
from reqmgr.service.core.writes import Outcome, Write, WriteReply, transact
from reqmgr.store.interface import Document, Query

MOST_EXAMINED = 1000  # Each family costs a dry run or two.


def show_policy(service: Service, name: str) -> PolicyRow:
    """Return a campaign's policy, with what it would do now."""
    document = _existing(name, service.store.document(CAMPAIGNS, name)).body
    return _preview(service, Campaign(name, policy_in(document), document))


def change_policy(service: Service, write: Write, name: str, switches: Mapping[str, bool]) -> WriteReply:
    """Switch some acts on or off, and leave the rest of the campaign. A dry run lists what the policy would then do."""
    write.caller.require(Role.OPS, "changing a campaign's policy")

    def decide() -> Outcome:
        draft = Draft(service)
        stored = _existing(name, draft.document(CAMPAIGNS, name))
        if write.if_match not in (None, stored.version):
            raise Stale(Problem("If-Match", "stale", "the campaign has changed since it was read"))
        before = policy_in(stored.body)
        after = {act.value: switches.get(act, act in before) for act in Act}
        document = draft.put(CAMPAIGNS, name, orjson.dumps({**orjson.loads(stored.body), "policy": after})).body
        row = PolicyRow(campaign=name, policy=after, acts=[], unexamined=0)
        if write.dry_run:
            row = _preview(service, Campaign(name, policy_in(document), document))
        return Outcome([row], draft=draft)

    return transact(service, write, decide)


def _existing(name: str, stored: Document | None) -> Document:
    if stored is None:
        message = f"there is no campaign document named {quoted(name)}; save one first"
        raise NotFound(Problem("", "not-found", message))
    return stored


def _preview(service: Service, campaign: Campaign) -> PolicyRow:
    families = find_families(service, unarchived(Query({"campaign": [campaign.name]}))) if campaign.policy else []
    concerned = [family for family in families if _concerns(campaign, family)]
    acts = []
    for family in concerned[:MOST_EXAMINED]:
        hold = hold_on_family(service, family)
        for due in _acts_due(service, family, campaign):
            obstacle = f"the {hold['kind']} {hold['name']} is held" if hold else due.obstacle
            acts.append(DueActRow(request=due.request, act=due.act.value, reason=due.reason, obstacle=obstacle))
    return PolicyRow(
        campaign=campaign.name,
        policy={act.value: act in campaign.policy for act in Act},
        acts=acts,
        unexamined=len(concerned[MOST_EXAMINED:]),
    )


def _concerns(campaign: Campaign, family: FamilySummary) -> bool:
    if family.original.campaign != campaign.name:  # Only one of its tasks is of this campaign.
        return False
    may_be_tuned = Act.TUNE in campaign.policy and family.under_way and family.digest.last_report_at
    return bool(may_be_tuned) or needs_dry_runs(family, campaign)


def _acts_due(service: Service, family: FamilySummary, campaign: Campaign) -> Iterator[DueAct]:
    if due := find_outlook(service, family, campaign).due:
        yield due
    for member in family.members:
        if Act.TUNE not in campaign.policy or member.status not in TUNABLE:
            continue
        request = service.load(member.name)
        if due := due_tuning(service, request, campaign.name):
            if seconds_until_next_tuning(service, request.record):
                yield replace(due, obstacle="it was tuned only lately")
            else:
                yield rehearse(service, due)[0]
