"""This module explains a family whose members have all ended, and that is not closed out."""

from reqmgr.model.policy import Act
from reqmgr.model.replies.jobs import DeclinedRow
from reqmgr.recovery.ledger.progress import Progress, State
from reqmgr.recovery.tally import up_to_hundred
from reqmgr.service.campaigns.families import FamilySummary
from reqmgr.service.campaigns.findings import Code, Finding, command
from reqmgr.service.core.outlooks import Outlook

_BEYOND_RECOVERY = ("no-work", "already-merged")  # Not even `force` overrules these declines.
_MEMORY_STEP = 1.3


def examine_ended(family: FamilySummary, outlook: Outlook) -> Finding:
    """Return what a person has to do for a family that no policy will take further."""
    name = family.name
    progress = family.digest.progress
    close_out = command("status", name, "closed-out", "--cascade")
    due = outlook.due

    if progress.too_large:
        code = Code.DECLINED
        message = f"it has ended, and nothing shows whether it is complete: {progress.too_large}"
        mend = command("recover", name, "--assign")
    elif outlook.is_recoverable:
        code = Code.MISSING_WORK
        message = _describe_shortfall(progress)
        if due and due.act is Act.RECOVER:
            message += f"; the policy does not recover it, because {due.obstacle}"
        mend = command("recover", name, "--assign")
    elif outlook.declines:
        code = Code.DECLINED
        reasons = "; ".join(f"{decline['task']}: {decline['message']}" for decline in outlook.declines)
        message = f"{_describe_shortfall(progress)}, and its recovery is declined. {reasons}"
        can_close = outlook.passes_as_it_is or progress.state is State.UNKNOWN
        mend = close_out if can_close else _overrule(name, outlook.declines[0])
    elif progress.state is State.INCOMPLETE and not outlook.passes_as_it_is:
        code = Code.MISSING_WORK
        message = f"{_describe_shortfall(progress)}, and there is nothing that a resubmission could run"
        mend = _accept_incomplete(name)
    else:
        code = Code.NOT_CLOSED
        message = "it has ended, and is not closed out"
        if progress.state is State.COMPLETE:
            message = "it is complete, and not closed out"
        if due:
            message += f"; the policy does not close it, because {due.obstacle}"
        mend = close_out
    return Finding(name, code, message, family.last_moved, mend)


def _describe_shortfall(progress: Progress) -> str:
    lacking = [dataset for dataset in progress.datasets if dataset.missing]
    if not lacking:
        return "some of its work is not known to be done"
    worst = min(lacking, key=lambda dataset: dataset.fraction or 0)
    return f"{worst.dataset} lacks {worst.missing} of its {worst.unit}"


def _overrule(name: str, decline: DeclinedRow) -> str:
    """Return the command that gets a family past a decline."""
    if decline["code"] in _BEYOND_RECOVERY:
        return _accept_incomplete(name)
    task = decline["task"]
    limits_mb = [attempt["memory_limit_mb"] for attempt in decline["evidence"] if attempt["memory_limit_mb"]]
    if decline["code"] == "memory-cap" and limits_mb:
        memory_mb = up_to_hundred(_MEMORY_STEP * max(limits_mb))
        return command("recover", name, "--assign", "--task", task, "--memory", f"{task}={memory_mb}")
    return command("recover", name, "--assign", "--task", task, "--force")


def _accept_incomplete(name: str) -> str:
    return command("status", name, "closed-out", "--cascade", "--accept-incomplete", "the rest cannot be recovered")
