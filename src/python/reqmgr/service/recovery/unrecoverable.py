"""This module says which of an ACDC chain's work cannot be handed out, and why."""

from collections.abc import Iterator

from reqmgr.model.problems import Problem
from reqmgr.model.status import ABORTED
from reqmgr.recovery.ledger.chains import AcdcChain
from reqmgr.recovery.ledger.family import Ledger
from reqmgr.recovery.ledger.progress import count_unnamed
from reqmgr.service.ledger.hand_out import already_merged


def unrecoverable_work(ledger: Ledger, chain: AcdcChain, force: bool) -> Iterator[Problem]:
    """Yield a problem for each kind of work in the chain that is not done, and that no resubmission gets now."""
    task = chain.task.name
    for account in chain.accounts[1:]:
        if account.running and account.member.spec.status in ABORTED:
            message = (
                f"{account.member.name} is aborted, but its agent may still report on some of this work; "
                "recover again once it is aborted-completed"
            )
            yield Problem(task, "still-held", message)
    if chain.already_merged_by and not force:
        yield already_merged(chain)
    if chain.unknown and not (force and chain.rerunnable_unknown):
        names = ", ".join([account.member.name for account in chain.accounts if account.unknown][:3])
        message = f"nothing shows how much of its work {names} delivered, so running it again could put events in twice"
        if chain.rerunnable_unknown:
            message += "; check the datasets, and then force the recovery, or remove that request's outputs"
        yield Problem(task, "unknown", message)
    without_work = sum(group.unnamed for account in chain.accounts[:1] for group in account.reports.given_up)
    if without_work and (chain.unnamed or chain.untraceable or chain.running.lumis.is_endless):
        yield Problem(task, "no-work", f"{without_work} failed job(s) do not list their work, so it cannot be redone")
    elif chain.untraceable:
        yield Problem(task, "no-work", "the records of its jobs do not show which work got through")
    elif chain.unnamed and (count := count_unnamed(ledger, chain.unnamed)):
        yield Problem(task, "no-work", f"no job has reported on {count} lumi(s) of the input, so nobody can name them")
    elif chain.unnamed and not any(account.reports.overlay.lumis for account in chain.accounts):
        yield Problem(task, "no-work", "no job has reported on any of the input; submit the request again")
