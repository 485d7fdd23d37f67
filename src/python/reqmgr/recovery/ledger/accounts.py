"""An account says what became of the input of one task in one request.

Each part of that input ends up under exactly one heading: delivered, running, lost, unknown or untraceable. Where a job
has succeeded or failed for good, that decides. For the rest it matters only how the request ended, and whether its
agent reports this task.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from reqmgr.model.attempt import Work
from reqmgr.model.lumis import LumiSet
from reqmgr.model.spec import TaskType
from reqmgr.model.splitting import cut_by
from reqmgr.recovery import allowance
from reqmgr.recovery.ledger.members import Member, Phase
from reqmgr.recovery.ledger.reports import TaskReports
from reqmgr.recovery.work import (
    Piece,
    WorkSet,
    cut_pieces,
    keeps_lumis_whole,
    lumis_of,
    size_of_names,
    splits_lumis,
)


class Fate(Enum):
    """A fate says what became of the input that is in no job which has succeeded or failed for good."""

    RUNNING = auto()
    DELIVERED = auto()  # This is inferred: the request ran to its end, and its agent reports only failures.
    LOST = auto()
    UNKNOWN = auto()  # The request was cut short, and nothing shows how far this task had come.
    UNTRACEABLE = auto()  # Some job did not say which work it had, so the rest cannot be told from it.


@dataclass(frozen=True)
class Circumstances:
    """The circumstances are what the rest of the family shows about one task in one request."""

    would_be_reported: bool  # Its agent is known to send an attempt for each job of this task.
    lumis_in_later_tasks: Callable[[], LumiSet]  # A later task ran these, so they got through this one.


@dataclass
class Account:
    """An account divides the input of one task in one request by what became of it."""

    reports: TaskReports
    parent: "Account | None" = None  # This is the account of the task above, in the same request.
    delivered: WorkSet = field(default_factory=WorkSet)
    running: WorkSet = field(default_factory=WorkSet)
    lost: WorkSet = field(default_factory=WorkSet)
    unknown: WorkSet = field(default_factory=WorkSet)
    untraceable: WorkSet = field(default_factory=WorkSet)
    filtered: LumiSet = field(default_factory=LumiSet)  # A lumi mask or a filter left nothing of these to run.
    stopped: LumiSet = field(default_factory=LumiSet)  # These failed here or above, so no later task can have had them.
    partly_unknown: LumiSet = field(default_factory=LumiSet)  # Each may have lost a part that no record names.
    partly_running: LumiSet = field(default_factory=LumiSet)  # Each may have a part that is yet to be reported.
    is_measured: bool = True  # It is false where something was inferred, or nothing is known.
    input_pieces: Callable[[LumiSet], Iterable[Piece]] = lambda _: []  # The known files that hold these input lumis.

    @property
    def member(self) -> Member:
        """Return the request that this account belongs to."""
        return self.reports.member

    @property
    def split_lumis(self) -> LumiSet:
        """Return the lumis that may be spread over several of the files that this task wrote."""
        if self.reports.has_attempts:
            return self.reports.succeeded.overlay.repeated
        if self.reports.task.type is TaskType.PRODUCTION:
            return LumiSet()
        return LumiSet.everything()

    @property
    def possibly_delivered(self) -> LumiSet:
        """Return the lumis of which the task has delivered some part, or may have, or may still."""
        return LumiSet.union(each.lumis for each in (self.delivered, self.running, self.unknown, self.untraceable))

    @property
    def lumi_sets(self) -> Iterator[LumiSet]:
        """Yield the sets of lumis that the account keeps in memory."""
        yield from (self.filtered, self.stopped, self.partly_unknown, self.partly_running, *self.reports.overlay)
        yield from (
            each.whole_lumis for each in (self.delivered, self.running, self.lost, self.unknown, self.untraceable)
        )

    def pieces_for_lumis(self, lumis: LumiSet) -> Iterator[Piece]:
        """Yield whole lumis of this task's input as pieces that an agent can run, with their files where known."""
        groups = self.reports.given_up
        if self.member.outputs_removed:
            groups = self.reports.groups
        for group in groups:
            if lumis & group.lumis:
                if not group.lumis - lumis:
                    group.make_room()
                yield from cut_pieces(group.each_piece(), lumis)
                lumis -= group.lumis
        if lumis:
            found = []
            for piece in cut_pieces(self.input_pieces(lumis), lumis):
                found.append(piece.lumis)
                yield piece
            lumis -= LumiSet.union(found)
        if lumis:
            allowance.borrow(2 * allowance.RANGE_OF_A_PIECE_BYTES * lumis.count_ranges())
            yield Piece.of(Work(lumis=lumis.mask()), self.reports.task)


def fill_account(account: Account, given: WorkSet, shared: LumiSet, circumstances: Circumstances) -> None:
    """Enter the task's input under the account's headings. Jobs that hold `shared` lumis are compared in detail."""
    reports = account.reports
    succeeded = reports.succeeded.as_set(shared)
    failed = WorkSet.union(group.as_set(shared) for group in reports.given_up)
    if account.member.outputs_removed:
        if account.parent is None:
            account.lost = WorkSet.union([failed, succeeded, given - succeeded - failed])
        return
    if account.parent:
        account.stopped = account.parent.stopped
        failed -= WorkSet(account.stopped)
    if reports.has_attempts and keeps_lumis_whole(reports.task):
        account.stopped |= reports.failed.lumis - reports.succeeded.lumis
    account.delivered = succeeded
    account.lost = failed
    rest = given - succeeded - failed
    if not account.member.phase.has_ended:
        account.running = reports.retrying.as_set(shared) - succeeded
    if rest and not reports.has_attempts:
        proven = WorkSet(rest.whole_lumis & circumstances.lumis_in_later_tasks())
        account.delivered |= proven
        rest -= proven
    if rest:
        _enter_rest(account, rest, _fate_of_rest(reports, circumstances))
    if reports.in_acdc_documents.lumis and not reports.has_attempts:
        account.is_measured = False


def _fate_of_rest(reports: TaskReports, circumstances: Circumstances) -> Fate:
    member = reports.member
    if not member.phase.has_ended:
        return Fate.RUNNING
    if member.phase is Phase.NEVER_RAN:
        return Fate.LOST
    if reports.has_attempts:
        return Fate.LOST if _successes_can_be_traced(reports) else Fate.UNTRACEABLE
    if member.phase is Phase.CUT_SHORT:
        return Fate.LOST if circumstances.would_be_reported else Fate.UNKNOWN
    if member.reports_every_task:
        return Fate.LOST
    if reports.in_acdc_documents.unnamed or member.documents_are_unseen:
        return Fate.UNTRACEABLE
    return Fate.DELIVERED


def _successes_can_be_traced(reports: TaskReports) -> bool:
    if reports.succeeded.unnamed:
        return False
    # An agent that numbers a generator's lumis in a way of its own has not lost the lumis that we expected.
    return not (reports.numbering and reports.succeeded.lumis - reports.numbering.lumis)


def _enter_rest(account: Account, rest: WorkSet, fate: Fate) -> None:
    member = account.member
    if fate is Fate.RUNNING:
        account.running |= rest
        account.is_measured = member.phase is not Phase.RUNNING or bool(member.attempts or member.agent)
    elif fate is Fate.DELIVERED:
        account.delivered |= rest
        account.is_measured = False
    elif fate is Fate.UNKNOWN:
        account.unknown = rest
        account.is_measured = bool(member.attempts)
    elif fate is Fate.UNTRACEABLE:
        account.untraceable = rest
        account.is_measured = False
    elif account.reports.succeeded.without_lumis:
        # Jobs that list only files can be compared with pieces, but not with bare lumis.
        account.lost |= WorkSet(pieces=rest.pieces)
        account.untraceable = WorkSet(rest.whole_lumis)
        account.is_measured = not account.untraceable
    else:
        account.lost |= rest


def input_from_parent(account: Account, parent: Account) -> WorkSet:
    """Return what the task above has passed on to this one, and note the lumis that needed no job here."""
    reports = account.reports
    lumis = parent.delivered.lumis
    account.input_pieces = lambda wanted: parent.reports.outputs_for(reports.task, wanted) or []
    if reports.task.splitting.get("periodic_harvest_interval"):
        return WorkSet()  # The harvest at the end of the run reads the same files again.
    if reports.task.lumi_mask and not lumis.is_endless:
        account.filtered = lumis - LumiSet.of(reports.task.lumi_mask)
        lumis -= account.filtered
    if not account.member.phase.has_ended:
        return WorkSet(lumis)
    if not (reports.has_attempts or account.member.phase is Phase.CUT_SHORT or account.member.reports_every_task):
        return WorkSet(lumis)
    half_done = lumis & lumis_possibly_half_done(reports, parent)
    in_question = half_done | (lumis - reports.overlay.lumis)
    if not in_question:
        return WorkSet(lumis)
    files = parent.reports.outputs_for(reports.task, in_question)
    if files is None:
        return WorkSet(lumis)
    account.filtered |= in_question - lumis_of(files)
    # A file stays in one piece, or a merge would read it once for each of its parts.
    pieces = tuple(file for file in files if file.lumis & half_done)
    return WorkSet(lumis - account.filtered - lumis_of(pieces), pieces)


def lumis_possibly_half_done(reports: TaskReports, parent: Account) -> LumiSet:
    """Return the lumis of which a request that was cut short may have run only some parts."""
    return _lumis_in_several_parts(reports, parent) if reports.member.phase is Phase.CUT_SHORT else LumiSet()


def _lumis_in_several_parts(reports: TaskReports, parent: Account | None) -> LumiSet:
    """Return the lumis that came in several files, or that the task cuts by events."""
    in_several_files = parent.reports.succeeded.overlay.repeated if parent else LumiSet()
    return in_several_files | reports.overlay.lumis if splits_lumis(reports.task) else in_several_files


def note_unseen_parts(account: Account, circumstances: Circumstances) -> None:
    """Note the lumis that may have a part which no record names, in an account whose input is whole lumis.

    Nothing says how many parts a lumi has. Only a request that has run to its end shows that it had no others.
    """
    reports = account.reports
    member = account.member
    if member.outputs_removed and account.parent:
        return  # Its work is missing at the request's first task.
    in_parts = _lumis_in_several_parts(reports, account.parent)
    # Unless they have attempts, nothing names the jobs that had succeeded before a removal.
    hides_successes = member.outputs_removed and not reports.has_attempts
    if splits_lumis(reports.task) or (hides_successes and not keeps_lumis_whole(reports.task)):
        in_parts |= reports.overlay.lumis | circumstances.lumis_in_later_tasks()
    elif hides_successes and member.splits_lumis_later:
        in_parts |= circumstances.lumis_in_later_tasks() - reports.overlay.lumis
    if not member.phase.has_ended:
        account.partly_running = in_parts
    elif member.phase is Phase.CUT_SHORT or hides_successes:
        account.partly_unknown = in_parts
        doubtful = WorkSet((in_parts & account.delivered.lumis) - account.lost.lumis)
        account.delivered -= doubtful
        account.untraceable |= doubtful
    if member.phase is Phase.CUT_SHORT and not account.parent and _may_have_unseen_files(reports):
        account.partly_unknown |= reports.overlay.lumis


def _may_have_unseen_files(top: TaskReports) -> bool:
    """Return whether an original splits by files, and its input may have a file that no job has named."""
    if cut_by(top.task.algorithm) != "files" or top.task.type is TaskType.HARVESTING:
        return False
    if top.member.input_files is None:
        return True
    named: set[str] = set()
    size_bytes = 0
    for group in top.groups:
        for piece in group.each_piece():
            size_bytes += 2 * size_of_names([file for file in piece.files if file not in named])
            allowance.borrow(size_bytes)
            named.update(piece.files)
    return len(named) < top.member.input_files
