"""An ACDC chain is one task with its resubmissions, of every generation. It is not a TaskChain or a StepChain.

They all read the same input files, so their work can be compared piece by piece. Each has an `Account`, which says what
became of its input. Work is missing if one of them lost it, and none of them has delivered it or may still do so. That
one subtraction is what keeps work from being run twice or dropped, whatever the order of events and whatever became of
each request.

A piece is a job's work, or a part of it. Work is "named" if its files, lumis or events are known, so that it can be run
again. The ledger has no list of an input dataset's lumis, so it takes that input to be all lumis: an "endless" set.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from reqmgr.model.lumis import LumiSet, Overlay
from reqmgr.model.spec import Task, TaskType
from reqmgr.recovery import allowance
from reqmgr.recovery.ledger.accounts import (
    Account,
    Circumstances,
    fill_account,
    input_from_parent,
    lumis_possibly_half_done,
    note_unseen_parts,
)
from reqmgr.recovery.ledger.members import Member
from reqmgr.recovery.ledger.reports import JobGroup, TaskReports
from reqmgr.recovery.work import (
    NAME_IN_A_SET_BYTES,
    Piece,
    Unit,
    WorkSet,
    keeps_lumis_whole,
    kept,
    lumis_of,
    overlap_of,
    size_of_names,
    splits_lumis,
)

CircumstancesOf = Callable[[TaskReports], Circumstances]


class Resubmission(NamedTuple):
    """This is a request whose first task is the chain's, with the work that it was given."""

    reports: TaskReports
    given: JobGroup
    perhaps_not_given: LumiSet = LumiSet()  # It is empty unless `given` was inferred, for lack of a record.


@dataclass
class AcdcChain:
    """A chain holds a task's accounts: in the request that first had its input, and then in each resubmission."""

    accounts: list[Account]
    given: dict[str, JobGroup]  # By the name of each resubmission.
    missing: WorkSet  # This work is lost and named, so it can be run again.
    unnamed: LumiSet  # Lumis of an input dataset that were lost before any job had them, so nobody has listed them.
    running: WorkSet
    delivered: WorkSet
    unknown: WorkSet  # A request was aborted or force-completed, and nothing shows whether this work was done.
    untraceable: WorkSet  # Some job did not list its work, so this may or may not have been in that job.
    # A request's outputs were removed, but these resubmissions of its later tasks had read them, and keep their own.
    readers_of_removed: list[Account] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        first: TaskReports,
        parent: Account | None,
        resubmissions: Sequence[Resubmission],
        circumstances_of: CircumstancesOf,
    ) -> "AcdcChain":
        """Return the chain of a task and its resubmissions, which must come in the order of their assignment."""
        shared = _shared_lumis(first, parent, resubmissions)
        given = [each.given.as_set(shared) for each in resubmissions]
        accounts = [_account_of_first(first, parent, resubmissions, shared, circumstances_of(first))]
        for resubmission, work in zip(resubmissions, given, strict=True):
            accounts.append(
                _account_of_resubmission(resubmission, work, shared, circumstances_of(resubmission.reports))
            )
        for position, account in enumerate(accounts[1:], start=1):
            if account.unknown:
                # An operator had this run again, and the later request now answers for it.
                account.unknown -= WorkSet.union(given[position:])
        delivered = WorkSet.union(account.delivered for account in accounts)
        running = WorkSet.union(account.running for account in accounts)
        unknown = WorkSet.union(account.unknown for account in accounts)
        untraceable = WorkSet.union(account.untraceable for account in accounts)
        # The latest losses go first, because they know best which files and how many events are left.
        lost = WorkSet.union(account.lost for account in reversed(accounts))
        if parent and first.member.outputs_removed:
            lost = WorkSet()  # Its input is gone, so the work is missing at that request's first task.
        missing = (lost - delivered - running - unknown - untraceable).distinct()
        # Running every part of a lumi that is named does not show that it had no others.
        untraceable |= WorkSet((accounts[0].partly_unknown & delivered.lumis) - missing.lumis - running.lumis)
        unnamed = LumiSet()
        if missing.whole_lumis.is_endless:
            listed = [each.reports.overlay.lumis | each.given.lumis for each in resubmissions]
            unnamed = missing.whole_lumis - LumiSet.union([first.overlay.lumis, *listed])
            missing = WorkSet(missing.whole_lumis - unnamed, missing.pieces)
        by_name = {each.reports.member.name: each.given for each in resubmissions}
        return cls(accounts, by_name, missing, unnamed, running, delivered, unknown - delivered, untraceable)

    @property
    def task(self) -> Task:
        """Return the task, as it is in the first request."""
        return self.accounts[0].reports.task

    @property
    def resubmissions(self) -> list[Member]:
        """Return the requests after the first."""
        return [account.member for account in self.accounts[1:]]

    @property
    def lumi_sets(self) -> Iterator[LumiSet]:
        """Yield the sets of lumis that the chain and its accounts keep in memory."""
        yield self.unnamed
        for work in (self.missing, self.running, self.delivered, self.unknown, self.untraceable):
            yield work.lumis
        for account in self.accounts:
            yield from account.lumi_sets

    @cached_property
    def run_twice_by_one_request(self) -> LumiSet:
        """Return the lumis of which one request delivered the same part twice."""
        return LumiSet.union(overlap_of([account.delivered]) for account in self.accounts)

    @cached_property
    def run_twice(self) -> LumiSet:
        """Return the lumis of which the same part was delivered twice."""
        if len(self.accounts) == 1:
            return self.run_twice_by_one_request
        delivered = [account.delivered for account in self.accounts]
        return Overlay.of(each.whole_lumis for each in delivered).repeated | overlap_of(delivered)

    @property
    def already_merged_by(self) -> list[str]:
        """Return the requests whose outputs hold some of the missing work, so that it must not be run again."""
        readers = [each for each in self.readers_of_removed if each.possibly_delivered & self.missing.lumis]
        return list(dict.fromkeys(each.member.name for each in readers))

    @cached_property
    def survived_removal(self) -> LumiSet:
        """Return the whole lumis that a later resubmission has carried on from outputs that were removed."""
        if not self.readers_of_removed:
            return LumiSet()
        removed = [account for account in self.accounts if account.member.outputs_removed]
        if any(each.member.splits_lumis_later for each in removed):
            return LumiSet()
        carried_on = LumiSet.union(reader.delivered.lumis for reader in self.readers_of_removed)
        if keeps_lumis_whole(self.task):
            return carried_on
        in_parts = ((each.split_lumis & each.lost.lumis) | lumis_of(each.lost.pieces) for each in removed)
        return carried_on - LumiSet.union(in_parts)

    @property
    def rerunnable_unknown(self) -> WorkSet:
        """Return the work of unknown fate that can be named, and so be run again if an operator asks."""
        return WorkSet() if self.unknown.whole_lumis.is_endless else self.unknown

    def list_pieces(self, work: WorkSet) -> list[Piece]:
        """Return work that the chain has lost, or knows nothing of, as pieces that an agent can run."""
        work = work.distinct()
        pieces = kept(self._numbered(work.pieces)) if self.task.type is TaskType.PRODUCTION else list(work.pieces)
        lumis = work.whole_lumis
        # A part of a job lists all the job's files, so it is cut down to those that nothing later answers for.
        answered_for = _whole_files(pieces)
        for account in reversed(self.accounts):
            own = lumis & (account.lost.whole_lumis | account.unknown.whole_lumis)
            for piece in kept(self._numbered(account.pieces_for_lumis(own))):
                pieces.append(piece.without_files(answered_for) or piece)
                if piece.unit is Unit.FILES:
                    answered_for.update(piece.files)
                    allowance.borrow(NAME_IN_A_SET_BYTES * len(answered_for))
            lumis -= own
            if lumis and (given := self.given.get(account.member.name)):
                answered_for |= _whole_files(given.each_piece())
        return self._without_files_taken(pieces)

    def pieces_lost_by(self, account: Account) -> Iterator[Piece]:
        """Yield all that one request lost, whether or not a resubmission has run it since."""
        lost = account.lost.distinct()
        lumis = lost.whole_lumis
        if lumis.is_endless:
            lumis &= account.reports.overlay.lumis
        return self._numbered(itertools.chain(lost.pieces, account.pieces_for_lumis(lumis)))

    def _without_files_taken(self, pieces: list[Piece]) -> list[Piece]:
        """Return the pieces without the files that a resubmission has read, or is about to read again.

        A merge reads whole files, whatever lumis it is told. So a part of a job must not list the other files.
        """
        if not any(piece.unit is Unit.FILES for piece in pieces):
            return pieces
        taken: set[str] = set()
        for account in self.accounts[1:]:
            if account.member.outputs_removed:
                continue
            taken |= _whole_files(account.reports.succeeded.each_piece())
            if not account.member.phase.has_ended:
                taken |= _whole_files(account.reports.retrying.each_piece())
            allowance.borrow(size_of_names(taken))
        # Records can contradict each other, and then the lumis decide.
        return [piece.without_files(taken) or piece for piece in pieces]

    def _numbered(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """Yield the pieces, with event numbers added to those of a generator that have only lumis."""
        numbering = self.accounts[0].reports.numbering
        for piece in pieces:
            lacks_events = self.task.type is TaskType.PRODUCTION and piece.first_event is None
            if lacks_events and numbering and numbering.includes(piece.work):
                allowance.borrow(allowance.PIECE_BYTES * numbering.count_parts(piece.lumis))
                yield from (Piece.of(work, self.task, piece.sites) for work in numbering.number_events(piece.work))
            else:
                yield piece


def _whole_files(pieces: Iterable[Piece]) -> set[str]:
    """Return the files of those pieces that are read whole, whatever lumis they list."""
    return {file for piece in pieces if piece.unit is Unit.FILES for file in piece.files}


def _account_of_first(
    reports: TaskReports,
    parent: Account | None,
    resubmissions: Sequence[Resubmission],
    shared: LumiSet,
    circumstances: Circumstances,
) -> Account:
    """Return the account of the chain's first request. `parent` is that of the task above, in the same request."""
    account = Account(reports, parent)
    if parent:
        work = input_from_parent(account, parent)
    elif reports.numbering:
        work = WorkSet(reports.numbering.lumis)
    else:
        work = WorkSet(LumiSet.everything())
    # What a resubmission has had was not delivered here, even if this request's record of its failure is gone.
    handed_on = LumiSet.union(each.given.lumis | each.reports.overlay.lumis for each in resubmissions)
    fill_account(account, WorkSet(work.whole_lumis - handed_on, work.pieces), shared, circumstances)
    if not work.pieces:
        note_unseen_parts(account, circumstances)
    return account


def _account_of_resubmission(
    resubmission: Resubmission, work: WorkSet, shared: LumiSet, circumstances: Circumstances
) -> Account:
    """Return the account of a resubmission's first task, whose input is the work that it was given."""
    account = Account(resubmission.reports, input_pieces=lambda _: resubmission.given.each_piece())
    fill_account(account, work, shared, circumstances)
    if resubmission.perhaps_not_given and not resubmission.reports.has_attempts:
        doubtful = account.delivered.within(resubmission.perhaps_not_given)
        account.delivered -= doubtful
        account.unknown |= doubtful
    return account


def _shared_lumis(first: TaskReports, parent: Account | None, resubmissions: Sequence[Resubmission]) -> LumiSet:
    """Return the lumis that several jobs may hold parts of, so that a lumi's number does not tell their work apart."""
    shared = [_repeated_in(first)]
    split_in_input = LumiSet.everything()
    if parent:
        split_in_input = parent.split_lumis
        shared.append(lumis_possibly_half_done(first, parent))
    # Successes that share a lumi are looked into in case they are duplicates, but not where sharing is the rule.
    if parent and not splits_lumis(first.task):
        shared.append(first.succeeded.overlay.repeated - parent.reports.succeeded.overlay.repeated)
    elif not splits_lumis(first.task):
        shared.append(first.succeeded.overlay.repeated)
    cut_by_files: list[LumiSet] = []
    for reports, given, _ in resubmissions:
        shared += (_repeated_in(reports), reports.succeeded.overlay.repeated, given.overlay.repeated)
        if splits_lumis(reports.task) or reports.succeeded.without_lumis or reports.failed.without_lumis:
            shared += (given.lumis, reports.overlay.lumis)
        elif not keeps_lumis_whole(reports.task):
            cut_by_files += (given.lumis, reports.overlay.lumis)
    # A job does not say which of its files holds which lumi. So once one of them is compared by files, all must be.
    in_files = LumiSet.union(cut_by_files)
    in_several_jobs = LumiSet.union(shared)
    if in_files & split_in_input or in_files & in_several_jobs:
        return in_several_jobs | in_files
    return in_several_jobs


def _repeated_in(reports: TaskReports) -> LumiSet:
    """Return the lumis that are in several unsuccessful jobs of a task, or in jobs that ended differently."""
    unfinished = (reports.failed, reports.retrying, reports.in_acdc_documents)
    return LumiSet.union([reports.overlay.repeated, *(group.overlay.repeated for group in unfinished)])
