"""This module finds the reasons why a retry cannot help, whatever its sizes are."""

from collections import Counter
from collections.abc import Iterator

from reqmgr.recovery.exit_codes import LUMI_TOO_LONG, NEEDS_A_PERSON, Cause
from reqmgr.recovery.facts import MemoryKill, OutOfDisk, SucceededJob, TimeOut, UnreadableInput, UnsuccessfulJob
from reqmgr.recovery.proposals.evidence import Evidence, Obstacle, jobs_in_words

MOST_GENERATIONS = 3


def obstacles_in_the_request(evidence: Evidence, failed_jobs: int) -> Iterator[Obstacle]:
    """Yield the obstacles that lie in the request itself, and so apply to all its failed jobs."""
    recovery = evidence.spec.recovery
    if recovery and recovery.depth >= MOST_GENERATIONS:
        message = f"{recovery.depth} generations of resubmission have been spent on this work"
        yield Obstacle("generations", message, failed_jobs)
    if evidence.task.splitting.get("lheInputFiles"):
        message = "the task reads LHE files, which a resubmission may read from the wrong event"
        yield Obstacle("lhe-input", message, failed_jobs)


def obstacles_in_the_jobs(evidence: Evidence, causes: Counter[Cause]) -> Iterator[Obstacle]:
    """Yield an obstacle for each kind of failure that would happen again in a resubmission."""
    if jobs := causes[Cause.PAYLOAD]:
        yield Obstacle(
            "payload", f"{jobs_in_words(jobs)} failed in the payload, and would again unless it is mended", jobs
        )
    if jobs := evidence.jobs_ending_in(*NEEDS_A_PERSON):
        yield Obstacle("stage-out", f"{jobs_in_words(jobs)} had no permission or no quota to write the output", jobs)
    if jobs := evidence.jobs(UnreadableInput).total():
        yield Obstacle("bad-input", f"{jobs_in_words(jobs)} could not read the input at several sites", jobs)
    if jobs := evidence.jobs_ending_in(LUMI_TOO_LONG):
        message = (
            f"{jobs_in_words(jobs)} held one lumi that is estimated to take longer than JobTimeLimit, which no job "
            "size can mend; give a lower TimePerEvent if that is too high, or else a higher JobTimeLimit, and a "
            "SoftTimeout to match"
        )
        yield Obstacle("lumi-too-long", message, jobs, lifted_by=("TimePerEvent", "JobTimeLimit"))


def unexplained_failures(evidence: Evidence, causes: Counter[Cause], failed_jobs: int) -> Iterator[Obstacle]:
    """Yield an obstacle if no job succeeded, and all failed with one code or signal that explains nothing."""
    if evidence.tally.total(SucceededJob) or failed_jobs < 2 or causes[Cause.UNKNOWN] < failed_jobs:
        return
    if any(evidence.jobs(kind) for kind in (MemoryKill, TimeOut, OutOfDisk)):
        return
    endings = {(job.exit_code, job.signal) for job in evidence.jobs(UnsuccessfulJob)}
    if len(endings) > 1:
        return
    exit_code, signal = endings.pop()
    if exit_code or signal:
        ending = f"exit code {exit_code}" if exit_code else f"signal {signal}"
        message = f"all {failed_jobs} jobs failed alike, with {ending}, and nothing says why"
        yield Obstacle("all-alike", message, failed_jobs)
