"""This module turns the jobs that one request reported for one task into sets of work."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial

from msgspec.structs import replace

from reqmgr.model.attempt import Work
from reqmgr.model.lumis import LumiSet, Mask, Overlay
from reqmgr.model.portions import portions
from reqmgr.model.spec import Task
from reqmgr.model.splitting import cut_by
from reqmgr.recovery import allowance
from reqmgr.recovery.acdc import Document, work_in
from reqmgr.recovery.ledger.members import Member, ReportedJob, ReportedJobs
from reqmgr.recovery.numbering import Numbering
from reqmgr.recovery.verdicts import Verdict
from reqmgr.recovery.work import Coverage, Piece, Unit, WorkSet, is_named, kept, lumis_of, splits_lumis

_JOBS_AT_ONCE = 20_000
_RANGES_AT_ONCE = 100_000
_NO_JOBS = ReportedJobs()


class JobGroup:
    """These are jobs of one task that ended alike, or the pieces that a resubmission was given."""

    def __init__(self, jobs: ReportedJobs, task: Task, numbering: Numbering | None) -> None:
        self._jobs = jobs
        self._task = task
        self._numbering = numbering
        self.unnamed = 0  # This many jobs say nothing of their work.
        self.without_lumis = 0  # This many jobs have no lumis, the unnamed ones included.
        self._counted_jobs = 0
        self.overlay = self._lay_over() if jobs.overlay is None else jobs.overlay

    @property
    def lumis(self) -> LumiSet:
        """Return the lumis of all the jobs."""
        return self.overlay.lumis

    def jobs(self) -> Iterable[ReportedJob]:
        """Yield every job. This reads them from wherever they are kept."""
        return self._jobs.read()

    def each_piece(self) -> Iterator[Piece]:
        """Yield the work of every job that names its work, and keep none of it."""
        return filter(None, map(self.piece_of, self.jobs()))

    @cached_property
    def pieces(self) -> list[Piece]:
        """Return the work of every job that names its work."""
        self.make_room()
        return kept(self.each_piece())

    def make_room(self) -> None:
        """Refuse the call before any job is read, if counts show that the work of them all would not fit."""
        allowance.borrow(max(self._jobs.least_bytes(), allowance.PIECE_BYTES * (self._counted_jobs - self.unnamed)))

    def jobs_holding(self, lumis: LumiSet) -> Iterator[tuple[ReportedJob, Piece | None]]:
        """Yield each job that holds any of these lumis, or has none, with its work. It reads few others if it can."""
        read_near = self._jobs.read_near
        for job in read_near(self.lumis & lumis) if read_near else self.jobs():
            piece = self.piece_of(job)
            if piece is None or not piece.lumis or piece.lumis.overlaps(lumis):
                yield job, piece

    def piece_of(self, job: ReportedJob) -> Piece | None:
        """Return a job's work as a piece, or None if the job does not name it."""
        work = self._work_of(job)
        return Piece.of(work, self._task, job.sites) if work else None

    def as_set(self, shared: LumiSet) -> WorkSet:
        """Return the jobs' work. Only the jobs that have no lumis, or some of the `shared` ones, stay pieces."""
        if not (self.without_lumis or self.lumis & shared):
            return WorkSet(self.lumis)
        pieces = kept(piece for _, piece in self.jobs_holding(shared) if piece)
        return WorkSet(self.lumis - lumis_of(pieces), tuple(pieces))

    def _work_of(self, job: ReportedJob) -> Work | None:
        if job.work is None or not is_named(job.work):
            return None
        return self._numbering.with_lumis(job.work) if self._numbering else job.work

    def _lay_over(self) -> Overlay:
        """Return the overlay of the jobs, and count them on the way."""
        overlay = Overlay()
        size_bytes = 0
        for masks in portions(self._masks(), _count_ranges, most_items=_JOBS_AT_ONCE, most_bytes=_RANGES_AT_ONCE):
            overlay = overlay.under(Overlay.of_masks(masks))
            size_bytes = 2 * allowance.EDGE_BYTES * overlay.count_ranges()
            allowance.borrow(size_bytes)
        allowance.spend(size_bytes)
        return overlay

    def _masks(self) -> Iterator[Mask]:
        for job in self.jobs():
            work = self._work_of(job)
            self._counted_jobs += 1
            if work is None:
                self.unnamed += 1
            if work and work.lumis:
                yield work.lumis
            else:
                self.without_lumis += 1


def _count_ranges(mask: Mask) -> int:
    return sum(map(len, mask.values()))


class TaskReports:
    """This is all that one request has reported of one task."""

    def __init__(self, member: Member, task: Task, numbering: Numbering | None) -> None:
        self.member = member
        self.task = task
        self.numbering = numbering
        self.has_attempts = task.name in member.attempts
        by_verdict = member.attempts.get(task.name, {})
        self._documents = member.documents.get(task.name, ())
        self.succeeded = self.group(by_verdict.get(Verdict.SUCCEEDED, _NO_JOBS))
        self.failed = self.group(by_verdict.get(Verdict.FAILED, _NO_JOBS))
        self.retrying = self.group(by_verdict.get(Verdict.RETRYING, _NO_JOBS))
        read = partial(_jobs_in_documents, self._documents, task, numbering)
        self.in_acdc_documents = self.group(ReportedJobs(None, read) if self._documents else _NO_JOBS)

    def group(self, jobs: ReportedJobs) -> JobGroup:
        """Return these jobs as a group of this task."""
        return JobGroup(jobs, self.task, self.numbering)

    @property
    def groups(self) -> tuple[JobGroup, ...]:
        """Return every group of jobs."""
        return self.succeeded, self.failed, self.in_acdc_documents, self.retrying

    @property
    def given_up(self) -> tuple[JobGroup, ...]:
        """Return the groups of jobs that nobody will try again.

        After the request's end, those left retrying are too.
        """
        if self.member.phase.has_ended:
            return self.failed, self.retrying, self.in_acdc_documents
        return self.failed, self.in_acdc_documents

    @cached_property
    def overlay(self) -> Overlay:
        """Return the lumis of all the jobs, and those that are in jobs of different groups."""
        return Overlay.of(group.lumis for group in self.groups)

    def count_documented_only(self) -> int:
        """Return how many failed jobs are known from an ACDC document and from no attempt."""
        documented = self.in_acdc_documents
        if not self._documents:
            return 0
        # A job that is told by its lumis, and has them to itself, is new whatever the others had.
        contested = documented.overlay.repeated | (documented.lumis & (self.failed.lumis | self.retrying.lumis))
        if not (contested or documented.without_lumis) and cut_by(self.task.algorithm) == "lumis":
            return len(self._documents)
        covered = Coverage()
        for reported in (*self.failed.pieces, *self.retrying.pieces):
            covered.add(reported)
        count = 0
        covered_bytes = 0
        for document in self._documents:
            pieces = list(
                filter(None, map(documented.piece_of, _jobs_in_documents([document], self.task, self.numbering)))
            )
            compared = [piece for piece in pieces if piece.unit is not Unit.LUMIS or piece.lumis.overlaps(contested)]
            new_parts = [part for piece in compared for part in covered.take(piece)]
            covered_bytes += sum(part.size_bytes for part in new_parts)
            allowance.borrow(covered_bytes)
            if new_parts or len(compared) < len(pieces) or not pieces:
                count += 1
        return count

    def outputs_for(self, reader: Task, lumis: LumiSet) -> list[Piece] | None:
        """Return the files that the jobs with these lumis wrote for a later task, or None unless each lists its own."""
        if not self.has_attempts:
            return None
        pieces = []
        for job, _ in self.succeeded.jobs_holding(lumis):
            if job.outputs is None:
                return None
            of_module = [output for output in job.outputs if output.module == reader.input_module]
            wanted = [output for output in of_module if output.step == reader.input_step]
            if not wanted:
                return None
            works = (replace(each.work, first_event=1) if splits_lumis(reader) else each.work for each in wanted)
            pieces += kept(Piece.of(work, reader, job.sites) for work in works)
        return pieces


def _jobs_in_documents(documents: Iterable[Document], task: Task, numbering: Numbering | None) -> Iterator[ReportedJob]:
    for document in documents:
        if not document.files:
            yield ReportedJob(Work(), document.timestamp)
        for work in work_in(document, task, numbering):
            yield ReportedJob(work, document.timestamp)
