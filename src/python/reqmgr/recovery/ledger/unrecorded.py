"""This module works out what a resubmission was given, where that was not recorded.

Release 0.1 kept no such record, and nor does ReqMgr2. There an agent read the failures of one request as they were when
it began. So the answer follows from when each failure was recorded, and later failures do not change it.
"""

from reqmgr.model.lumis import LumiSet
from reqmgr.model.status import REJECTED
from reqmgr.recovery.ledger.accounts import Account
from reqmgr.recovery.ledger.chains import AcdcChain, Resubmission
from reqmgr.recovery.ledger.members import Member, ReportedJob, ReportedJobs
from reqmgr.recovery.ledger.reports import TaskReports
from reqmgr.recovery.work import Piece, WorkSet, kept, lumis_of


def work_out_given(reports: TaskReports, source: str, earlier: AcdcChain) -> Resubmission:
    """Return the resubmission with the work that it had from `source`. `earlier` is its chain without it."""
    member = reports.member
    account = next((each for each in earlier.accounts if each.member.name == source), None)
    if member.cut_at is None or account is None:
        # Work whose outputs were removed is only ever given in a write, which checks that no copy of it is left.
        removed = WorkSet.union(each.lost for each in earlier.accounts if each.member.outputs_removed)
        return _resubmission(reports, earlier.list_pieces(earlier.missing - removed), LumiSet())
    # What a rejected resubmission had delivered was handed out again.
    others = [each for each in earlier.accounts if each is not account and each.member.spec.status not in REJECTED]
    work = account.lost - WorkSet(earlier.unnamed) - WorkSet.union(each.delivered for each in others)
    late, doubtful = _late_failures(account, member, member.cut_at)
    pieces = WorkSet(pieces=tuple(earlier.list_pieces(work))) - WorkSet(pieces=tuple(late))
    return _resubmission(reports, list(pieces.pieces), lumis_of(doubtful))


def _late_failures(source: Account, member: Member, cut_at: float) -> tuple[list[Piece], list[Piece]]:
    """Return the failures that came too late for the resubmission, and those that may have."""
    late: list[Piece] = []
    doubtful: list[Piece] = []
    source_had_ended = source.member.ended_at is not None and source.member.ended_at <= cut_at
    # WMCore's agents read the collection again while they run, and an agent with a lease reads its work once.
    last_read_at = cut_at if member.agent or member.attempts else member.ended_at
    for group in source.reports.given_up:
        for job in group.jobs():
            piece = group.piece_of(job)
            if piece is None:
                continue
            if job.recorded_at is None:
                if not source_had_ended:
                    doubtful += kept([piece])
            elif last_read_at is not None and job.recorded_at > last_read_at:
                late += kept([piece])
            elif job.recorded_at > cut_at:
                doubtful += kept([piece])
    return late, doubtful


def _resubmission(reports: TaskReports, pieces: list[Piece], perhaps_not_given: LumiSet) -> Resubmission:
    given = ReportedJobs(None, lambda: (ReportedJob(piece.work, sites=piece.sites) for piece in pieces))
    return Resubmission(reports, reports.group(given), perhaps_not_given)
