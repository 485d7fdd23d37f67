"""This module proposes a truer TimePerEvent, and smaller jobs where they ran out of time or disk."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.spec import WORKERS, Task, TaskType
from reqmgr.model.splitting import cut_by, job_size, size_parameter
from reqmgr.recovery.facts import OutOfDisk, TimeOut
from reqmgr.recovery.proposals.evidence import Evidence, Obstacle, Proposal, Reason, jobs_in_words
from reqmgr.recovery.spread import times_per_event

_TIME_MARGIN = 1.5  # As in PanDA, a job is sized as if its events took this much longer than was measured.
_WORTH_CHANGING = 1.05


class _Division(NamedTuple):
    """The job size has to be divided by at least this factor, for this reason."""

    factor: float
    why: str


def propose_time_and_size(evidence: Evidence, proposal: Proposal) -> None:
    """Add to the proposal a TimePerEvent and a SplitFactor, or an obstacle if the jobs cannot shrink."""
    task = evidence.task
    timed_out = evidence.jobs(TimeOut).total()
    out_of_disk = evidence.jobs(OutOfDisk).total()
    too_large = timed_out + out_of_disk
    what = f"{jobs_in_words(too_large)} ran out of {_name_shortage(timed_out, out_of_disk)}"
    if task.type not in WORKERS:
        if too_large:
            proposal.remark(f"{what}, but a {task.type} task has no job size to divide")
        return

    time_per_event_s = _propose_time_per_event(evidence, proposal)
    if _job_size(task) <= task.splitting.get("events_per_lumi", 1):
        if too_large:
            message = f"{what}, and a job of {job_size(task)} cannot shrink"
            proposal.obstacles.append(Obstacle("smallest-job", message, too_large, lifted_by=("SplittingAlgo",)))
        return

    divisions = list(_divisions_to_fit_the_time(evidence, time_per_event_s, some_were_too_large=too_large > 0))
    if too_large:
        divisions = [*_divisions_to_halve(evidence), *divisions]
    if not divisions:
        return
    division = max(divisions, key=lambda division: division.factor)
    if too_large:
        message = f"{what} at {job_size(task)} a job: {division.why}"
    else:
        message = f"a job of {job_size(task)} is too long: {division.why}"
    # SplitFactor divides the size that is left once a new TimePerEvent has had its effect.
    factor = division.factor / _shrinking_by_time_per_event(evidence, time_per_event_s)
    factor = min(math.ceil(round(factor * 100, 6)) / 100, PARAMETERS["SplitFactor"].maximum)
    if factor > 1:
        proposal.change(task, Reason("SplitFactor", 1, factor, message))
    elif too_large:
        proposal.remark(f"{message}, which the new TimePerEvent does")

    _doubt_jobs_of_one_unit(evidence, proposal)


def _doubt_jobs_of_one_unit(evidence: Evidence, proposal: Proposal) -> None:
    """Warn of jobs that ran out of time on a single event, lumi or file."""
    jobs_by_size = _sizes_of_timed_out_jobs(evidence)
    if indivisible := jobs_by_size[1]:
        unit = cut_by(evidence.task.algorithm).removesuffix("s")
        message = f"{jobs_in_words(indivisible)} that ran out of time held one {unit}, which no job size can divide"
        proposal.doubts.append(Obstacle("one-piece", message, indivisible))  # A quicker node may yet finish them.


def _name_shortage(timed_out: int, out_of_disk: int) -> str:
    if timed_out and out_of_disk:
        return "time or disk"
    return "time" if timed_out else "disk"


def _job_size(task: Task) -> int:
    """Return how many events, lumis or files one job of a worker is given."""
    return task.splitting[size_parameter(task.algorithm).key]


def _propose_time_per_event(evidence: Evidence, proposal: Proposal) -> float:
    """Raise TimePerEvent to what was measured, so that jobs ask for the wall time that they need, and return it."""
    task = evidence.task
    estimate_s = task.time_per_event_s or 0
    measured_s = 0.0
    why = ""
    times = times_per_event(evidence.tally)
    if times.count:
        measured_s = times.percentile(95)
        why = f"the 95th percentile of {jobs_in_words(times.count)} that succeeded"
    for time_out in evidence.jobs(TimeOut):
        if time_out.least_time_per_event_s and time_out.least_time_per_event_s > measured_s:
            measured_s = time_out.least_time_per_event_s
            why = "a job that ran out of time had spent this long for each of its events"
    measured_s = min(measured_s, PARAMETERS["TimePerEvent"].maximum)
    if measured_s <= _WORTH_CHANGING * estimate_s:
        return estimate_s
    proposal.change(task, Reason("TimePerEvent", estimate_s, measured_s, why))
    return measured_s


def _shrinking_by_time_per_event(evidence: Evidence, time_per_event_s: float) -> float:
    """Return the factor by which a new TimePerEvent makes jobs smaller. A size that someone chose does not follow."""
    task = evidence.task
    size = task.settings.get("EventsPerJob")
    events = task.splitting.get("events_per_job")
    if not (events and size and size.is_derived) or time_per_event_s == task.time_per_event_s:
        return 1
    derived_events = max(1, int(evidence.spec.value("JobTargetSeconds") / time_per_event_s))
    return float(max(1, events / derived_events))


def _divisions_to_halve(evidence: Evidence) -> Iterator[_Division]:
    """Halve the job size, or what the jobs that ran out of time really held, if that was less."""
    task = evidence.task
    yield _Division(2, "halve it")
    if "events_per_job" not in task.splitting:
        held = max(_sizes_of_timed_out_jobs(evidence), default=0)
        if held > 1:
            unit = cut_by(task.algorithm)
            yield _Division(2 * _job_size(task) / held, f"halve the {held} {unit} that those jobs really held")
    elif task.type is not TaskType.PRODUCTION and (events := _most_events_in_a_timed_out_job(evidence)):
        yield _Division(2 * _job_size(task) / events, f"halve the {events} events that those jobs really held")


def _divisions_to_fit_the_time(
    evidence: Evidence, time_per_event_s: float, some_were_too_large: bool
) -> Iterator[_Division]:
    """Make a job fit its time-out. After jobs that were too large, make it fit the target for a job's length too."""
    events = evidence.task.splitting.get("events_per_job") or _most_events_in_a_timed_out_job(evidence)
    timeout_s = evidence.spec.soft_timeout_s
    if some_were_too_large or events * time_per_event_s > timeout_s:
        why = f"fit SoftTimeout, {timeout_s} s, at {_TIME_MARGIN} x {time_per_event_s:g} s an event"
        yield _Division(_TIME_MARGIN * time_per_event_s * events / timeout_s, why)
    times = times_per_event(evidence.tally)
    if some_were_too_large and times.count:
        target_s = evidence.spec.value("JobTargetSeconds")
        slow_s = times.percentile(95)
        why = f"fit {target_s} s at {_TIME_MARGIN} x {slow_s:g} s an event, the 95th percentile of the successful jobs"
        yield _Division(_TIME_MARGIN * slow_s * events / target_s, why)


def _most_events_in_a_timed_out_job(evidence: Evidence) -> int:
    return max((time_out.events or 0 for time_out in evidence.jobs(TimeOut)), default=0)


def _sizes_of_timed_out_jobs(evidence: Evidence) -> Counter[int]:
    """Count the jobs that ran out of time by their events, lumis or files, whichever the task is cut by."""
    unit = cut_by(evidence.task.algorithm)
    sizes: Counter[int] = Counter()
    for time_out, jobs in evidence.jobs(TimeOut).items():
        held = {"events": time_out.events, "lumis": time_out.lumis, "files": time_out.files}
        if size := held[unit]:
            sizes[size] += jobs
    return sizes
