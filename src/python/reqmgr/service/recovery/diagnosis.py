"""This module gathers the evidence on the work that one ACDC chain is missing, and makes the proposal from it."""

from collections.abc import Iterator
from dataclasses import dataclass

from reqmgr.model.names import site_of
from reqmgr.model.replies.jobs import AttemptRow, CitedAttempt
from reqmgr.model.spec import Task
from reqmgr.model.status import CANCELLED
from reqmgr.recovery.blame import Blame
from reqmgr.recovery.ledger.accounts import Account
from reqmgr.recovery.ledger.chains import AcdcChain
from reqmgr.recovery.ledger.family import Ledger
from reqmgr.recovery.ledger.members import Member
from reqmgr.recovery.proposals.evidence import Evidence, Obstacle, Proposal
from reqmgr.recovery.proposals.proposing import propose
from reqmgr.recovery.tally import Tally
from reqmgr.recovery.verdicts import Verdict
from reqmgr.recovery.work import Piece, lumis_of
from reqmgr.service.core.context import Service
from reqmgr.service.recovery.exit_codes import count_jobs_without_cause
from reqmgr.service.recovery.failures import TalliesByRequest, memory_cap_mb, sample_reports


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """This is the missing work of one chain, the request to resubmit for it, and the values that are proposed."""

    chain: AcdcChain
    pieces: list[Piece]
    parent: Member
    proposal: Proposal
    attempts: list[CitedAttempt]  # These are the last attempts of a few jobs for each cause.

    @property
    def task(self) -> Task:
        """Return the task as it is in the request to resubmit."""
        return self.parent.spec.tasks[self.chain.task.name]


def diagnose(
    service: Service, ledger: Ledger, chain: AcdcChain, pieces: list[Piece], tallies: TalliesByRequest
) -> Diagnosis:
    """Size a resubmission of these pieces, from the attempts of the requests that had them last."""
    accounts = _last_to_have(chain, pieces)
    parent = _request_to_resubmit(ledger, chain, accounts[0].member)
    task = parent.spec.tasks[chain.task.name]
    names = [account.member.name for account in accounts if account.member.name in tallies]
    tally = Tally.sum(tallies[name] for name in names)
    blame = Blame.of(tally)
    verdicts = [Verdict.FAILED]
    if all(account.member.phase.has_ended for account in accounts):
        verdicts.append(Verdict.RETRYING)
    evidence = Evidence(
        spec=parent.spec,
        task=task,
        tally=tally,
        blame=blame,
        verdicts=verdicts,
        known_from_documents=sum(
            count_jobs_without_cause(account.reports, task.name, tallies.get(account.member.name))
            for account in accounts
        ),
        input_sites=_sites_holding_input(pieces),
        memory_cap_mb=memory_cap_mb(service, task),
    )
    proposal = propose(evidence)
    proposal.obstacles[:0] = _obstacles_in_the_family(ledger, proposal.failed_jobs)
    attempts = []
    for _, report in sample_reports(service, names, task.name, blame):
        if report["verdict"] in verdicts:
            attempts.append(_cited(report["attempts"][-1]))
    return Diagnosis(chain, pieces, parent, proposal, attempts)


def _cited(attempt: AttemptRow) -> CitedAttempt:
    return {
        "job": attempt["job"],
        "attempt": attempt["attempt"],
        "agent": attempt["agent"],
        "site": attempt["site"],
        "cause": attempt["cause"],
        "why": attempt["why"],
        "exit_code": attempt["exit_code"],
        "peak_rss_mb": attempt["peak_rss_mb"],
        "memory_limit_mb": attempt["memory_limit_mb"],
    }


def _last_to_have(chain: AcdcChain, pieces: list[Piece]) -> list[Account]:
    """Return the accounts in which the pieces stopped, latest first."""
    accounts = []
    lumis = lumis_of(pieces)
    some_lack_lumis = any(not piece.lumis for piece in pieces)
    for account in reversed(chain.accounts):
        stopped_here = account.lost | account.unknown
        if lumis & stopped_here.lumis or (some_lack_lumis and stopped_here):
            accounts.append(account)
            lumis -= stopped_here.lumis
    return accounts or chain.accounts[:1]


def _request_to_resubmit(ledger: Ledger, chain: AcdcChain, member: Member) -> Member:
    """Return this member, or the nearest before it that was not cancelled, or else the chain's first.

    A resubmission is often cancelled for its values, so the next one does not inherit from it.
    """
    while member.spec.status in CANCELLED and member is not chain.accounts[0].member:
        member = ledger.members[ledger.source_of(member.spec)]
    return member


def _sites_holding_input(pieces: list[Piece]) -> set[frozenset[str]]:
    all_locations = {piece.locations for piece in pieces}
    return {frozenset(filter(None, map(site_of, locations))) for locations in all_locations} - {frozenset()}


def _obstacles_in_the_family(ledger: Ledger, failed_jobs: int) -> Iterator[Obstacle]:
    original = ledger.original.spec
    if original.status in CANCELLED:
        yield Obstacle("cancelled", f"{original.name} is {original.status}", failed_jobs)
