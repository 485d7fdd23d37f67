"""This module turns the jobs that one request reported for one task into sets of work."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from reqmgr.model.attempt import Work
from reqmgr.model.lumis import LumiSet, Overlay
from reqmgr.model.spec import Task
from reqmgr.recovery.acdc import work_in
from reqmgr.recovery.ledger.members import Member, ReportedJob, ReportedJobs
from reqmgr.recovery.numbering import Numbering
from reqmgr.recovery.verdicts import Verdict
from reqmgr.recovery.work import Coverage, Piece, WorkSet, is_named, lumis_of, splits_lumis


class JobGroup:
    """These are jobs of one task that ended alike, or the pieces that a resubmission was given."""

    def __init__(self, jobs: ReportedJobs, task: Task, numbering: Numbering | None) -> None:
        self._jobs = jobs
        self._task = task
        self._numbering = numbering
        self.overlay = jobs.overlay
        self.unnamed = 0  # This many jobs say nothing of their work.
        self.without_lumis = 0  # This many jobs have no lumis, the unnamed ones included.
        if jobs.jobs_without_lumis:
            self.overlay = Overlay.of_masks(piece.work.lumis for piece in self.pieces)
            self.unnamed = len(self.jobs) - len(self.pieces)
            self.without_lumis = self.unnamed + sum(not piece.lumis for piece in self.pieces)

    @property
    def lumis(self) -> LumiSet:
        """Return the lumis of all the jobs."""
        return self.overlay.lumis

    @cached_property
    def jobs(self) -> list[ReportedJob]:
        """Return every job. This reads them from wherever they are kept."""
        return list(self._jobs.read())

    @cached_property
    def pieces(self) -> list[Piece]:
        """Return the work of every job that names its work."""
        return [piece for job in self.jobs if (piece := self.piece_of(job))]

    def jobs_holding(self, lumis: LumiSet) -> list[ReportedJob]:
        """Return the jobs that hold any of these lumis, or have none. Where it can, this reads no others."""
        candidates: Iterable[ReportedJob]
        if self._jobs.read_near and not self._jobs.jobs_without_lumis:
            candidates = self._jobs.read_near(self.lumis & lumis)
        else:
            candidates = self.jobs
        return [job for job in candidates if _may_hold(self.piece_of(job), lumis)]

    def piece_of(self, job: ReportedJob) -> Piece | None:
        """Return a job's work as a piece, or None if the job does not name it."""
        if job.work is None or not is_named(job.work):
            return None
        work = self._numbering.with_lumis(job.work) if self._numbering else job.work
        return Piece.of(work, self._task, job.sites)

    def as_set(self, shared: LumiSet) -> WorkSet:
        """Return the jobs' work. Only the jobs that have no lumis, or some of the `shared` ones, stay pieces."""
        if not (self.without_lumis or self.lumis & shared):
            return WorkSet(self.lumis)
        pieces = tuple(piece for job in self.jobs_holding(shared) if (piece := self.piece_of(job)))
        return WorkSet(self.lumis - lumis_of(pieces), pieces)


def _may_hold(piece: Piece | None, lumis: LumiSet) -> bool:
    return piece is None or not piece.lumis or bool(piece.lumis & lumis)


class TaskReports:
    """This is all that one request has reported of one task."""

    def __init__(self, member: Member, task: Task, numbering: Numbering | None) -> None:
        self.member = member
        self.task = task
        self.numbering = numbering
        self.has_attempts = task.name in member.attempts
        by_verdict = member.attempts.get(task.name, {})
        self.succeeded = self.group(by_verdict.get(Verdict.SUCCEEDED, ReportedJobs()))
        self.failed = self.group(by_verdict.get(Verdict.FAILED, ReportedJobs()))
        self.retrying = self.group(by_verdict.get(Verdict.RETRYING, ReportedJobs()))
        self._by_document = list(self._read_documents())
        self.in_acdc_documents = self.group(ReportedJobs.of([job for jobs in self._by_document for job in jobs]))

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
        if not self._by_document:
            return 0
        covered = Coverage()
        for reported in (*self.failed.pieces, *self.retrying.pieces):
            covered.add(reported)
        count = 0
        for jobs in self._by_document:
            pieces = [piece for job in jobs if (piece := self.in_acdc_documents.piece_of(job))]
            new_parts = [part for piece in pieces for part in covered.take(piece)]
            if new_parts or not pieces:
                count += 1
        return count

    def outputs_for(self, reader: Task, lumis: LumiSet) -> list[Piece] | None:
        """Return the files that the jobs with these lumis wrote for a later task, or None unless each lists its own."""
        if not self.has_attempts:
            return None
        pieces = []
        for job in self.succeeded.jobs_holding(lumis):
            if job.outputs is None:
                return None
            of_module = [output for output in job.outputs if output.module == reader.input_module]
            wanted = [output for output in of_module if output.step == reader.input_step]
            if not wanted:
                return None
            for output in wanted:
                work = replace(output.work, first_event=1) if splits_lumis(reader) else output.work
                pieces.append(Piece.of(work, reader, job.sites))
        return pieces

    def _read_documents(self) -> Iterator[Sequence[ReportedJob]]:
        for document in self.member.documents.get(self.task.name, ()):
            works = list(work_in(document, self.task, self.numbering)) or [Work()]
            yield [ReportedJob(work, document.timestamp) for work in works]
