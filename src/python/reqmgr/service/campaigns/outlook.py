"""This module works out by dry runs what a family needs next, and whether its campaign's policy may see to that.

The controller acts on this outlook and `attention` explains it, so the two cannot disagree.
"""

from dataclasses import replace
from typing import cast

from reqmgr.model.policy import Act
from reqmgr.model.record import LayerKind
from reqmgr.model.replies.jobs import RecoverReply, RecoveryRow
from reqmgr.model.status import AWAITING_ASSIGNMENT, CANCELLED, FORCED
from reqmgr.recovery.ledger.progress import Progress, State
from reqmgr.service.campaigns.acting import describe_change, rehearse, warnings_in
from reqmgr.service.campaigns.campaign import Campaign
from reqmgr.service.campaigns.families import FamilySummary
from reqmgr.service.core.context import Service
from reqmgr.service.core.outlooks import DueAct, KeptOutlook, Outlook
from reqmgr.service.recovery.exit_codes import CAUSES_UNREAD

_DOUBTS_ABOUT_OUTPUT = ("incomplete", "unknown", "duplicated")


def kept_outlook(service: Service, family: FamilySummary, campaign: Campaign) -> Outlook | None:
    """Return the family's outlook if that needs no dry run, and otherwise None."""
    if not needs_dry_runs(family, campaign):
        return Outlook()
    kept = service.outlooks.get(family.name)
    if kept and kept.stamps == family.digest.stamps and kept.campaign_document == campaign.document:
        return kept.outlook
    return None


def keep_outlook(service: Service, family: FamilySummary, campaign: Campaign, outlook: Outlook) -> None:
    """Keep an outlook for later calls."""
    service.outlooks[family.name] = KeptOutlook(family.digest.stamps, campaign.document, outlook)


def outlooks_to_follow_up(service: Service) -> list[str]:
    """Return the families whose kept outlook is out of date, or has an act that waits to be carried out."""
    roots = []
    for root, kept in service.outlooks.copy().items():
        digest = service.digests.by_root.get(root)
        due = kept.outlook.due
        if digest is None or digest.stamps != kept.stamps or (due and not due.obstacle):
            roots.append(root)
    return roots


def needs_dry_runs(family: FamilySummary, campaign: Campaign) -> bool:
    """Return whether the family's outlook can be anything but empty."""
    if _next_to_assign(family, campaign):
        return True
    if not has_family_ended(family):
        return False
    return family.digest.progress.state is not State.COMPLETE or Act.CLOSE_OUT in campaign.policy


def has_family_ended(family: FamilySummary) -> bool:
    """Return whether all of a family has ended, and it waits to be recovered or closed out."""
    return family.original.status == "completed" and family.digest.progress.state is not State.RUNNING


def find_outlook(service: Service, family: FamilySummary, campaign: Campaign) -> Outlook:
    """Return the family's outlook as it is now. Holds are not looked at here."""
    if name := _next_to_assign(family, campaign):
        reason = f"it is approved, and the policy of {campaign.name} assigns"
        due, _ = rehearse(service, DueAct(Act.ASSIGN, name, reason, {"RequestStatus": "assigned"}))
        return Outlook(due)
    if not needs_dry_runs(family, campaign):
        return Outlook()

    outlook = Outlook()
    if family.digest.progress.state is not State.COMPLETE:
        outlook = _rehearse_recovery(service, family, campaign)
    if outlook.due:
        return outlook
    close_out = _rehearse_close_out(service, family, campaign)
    outlook = replace(outlook, passes_as_it_is=not close_out.obstacle)
    return replace(outlook, due=close_out) if Act.CLOSE_OUT in campaign.policy else outlook


def _next_to_assign(family: FamilySummary, campaign: Campaign) -> str | None:
    if Act.ASSIGN not in campaign.policy or family.is_settled:
        return None
    return next((member.name for member in family.members if member.status == "assignment-approved"), None)


def _rehearse_recovery(service: Service, family: FamilySummary, campaign: Campaign) -> Outlook:
    reason = f"work is missing, and the policy of {campaign.name} recovers"
    due, written = rehearse(service, DueAct(Act.RECOVER, family.name, reason, {"RequestStatus": "assigned"}))
    is_allowed = Act.RECOVER in campaign.policy
    if written is None:
        return Outlook(due if is_allowed else None, is_recoverable=True)
    reply = cast(RecoverReply, written)
    # A decline for an outage of WMStats passes by itself, and needs no person.
    unread = [decline["message"] for decline in reply["declined"] if decline["code"] == CAUSES_UNREAD]
    declines = tuple(decline for decline in reply["declined"] if decline["code"] != CAUSES_UNREAD)
    outlook = Outlook(is_recoverable=bool(reply["result"] or unread), declines=declines)
    if not (is_allowed and outlook.is_recoverable):
        return outlook

    due = replace(due, reason=". ".join([reason, *map(_describe_recovery, reply["result"])]))
    if unread:
        due = replace(due, obstacle=unread[0], obstacle_may_pass=True)
    if intervention := _intervention_in(service, family):
        due = replace(due, obstacle=intervention, obstacle_may_pass=False)
    return replace(outlook, due=due)


def _describe_recovery(row: RecoveryRow) -> str:
    parts = [f"{row['task']}: {row['failed_jobs']} failed"]
    for reason in row["reasons"]:
        if reason["field"]:
            change = describe_change(reason["field"], reason["before"], reason["after"])
            parts.append(f"{change} ({reason['message']})")
        else:
            parts.append(reason["message"])
    return "; ".join(parts)


def _intervention_in(service: Service, family: FamilySummary) -> str | None:
    """Return what a person has done that a recovery would overrule, if anything.

    Whoever stops a member means its work not to run, until a later resubmission shows otherwise.
    """
    corrected = service.clock.corrected
    latest_creation = max(corrected(member.created) for member in family.members)
    for member in family.members:
        if member.status in AWAITING_ASSIGNMENT:
            return f"the resubmission {member.name} is {member.status}, and is left to whoever made it"
        for layer in service.load(member.name).record.layers:
            if corrected(layer.when) < latest_creation:
                continue
            if layer.status in CANCELLED or layer.status in FORCED:
                return f"{layer.who} moved {member.name} to {layer.status}"
            if layer.kind is LayerKind.OUTPUTS_REMOVED:
                return f"{layer.who} removed the outputs of {member.name}"
    return None


def _rehearse_close_out(service: Service, family: FamilySummary, campaign: Campaign) -> DueAct:
    """Return the act that closes the family out. What is a warning to a person is an obstacle to a policy."""
    progress = family.digest.progress
    reason = f"{_describe_output(progress)}, and the policy of {campaign.name} closes out"
    body = {"RequestStatus": "closed-out", "cascade": True}
    due, reply = rehearse(service, DueAct(Act.CLOSE_OUT, family.name, reason, body))
    if reply is None:
        return replace(due, obstacle_may_pass=False)  # The gate looks only at the family and its campaign.
    if doubts := [warning.message for warning in warnings_in(reply) if warning.code in _DOUBTS_ABOUT_OUTPUT]:
        return replace(due, obstacle="; ".join(doubts))
    if progress.state is State.UNKNOWN:
        return replace(due, obstacle="the records do not show what became of some of the work")
    if progress.state is State.INCOMPLETE and not any(dataset.missing for dataset in progress.datasets):
        return replace(due, obstacle="work is missing that writes no dataset, such as a harvest")
    return due


def _describe_output(progress: Progress) -> str:
    if progress.state is State.COMPLETE:
        return "nothing is missing" if progress.measured else "nothing is missing, as far as can be inferred"
    return "no more is missing than the campaign's fractionpass accepts"
