"""This module proposes how to size the resubmission of one failed task, and says when a retry cannot help."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType
from reqmgr.model.splitting import cut_by, job_size, size_parameter
from reqmgr.recovery.blame import Blame, Place, fails_there_alone, successes_by_place
from reqmgr.recovery.exit_codes import LUMI_TOO_LONG, NEEDS_A_PERSON, Cause
from reqmgr.recovery.facts import (
    JobFact,
    MemoryKill,
    OutOfDisk,
    SucceededJob,
    TimeOut,
    TransferFailure,
    UnreadableInput,
    UnsuccessfulJob,
)
from reqmgr.recovery.spread import times_per_event
from reqmgr.recovery.summary import causes_of_jobs, count_stopped_jobs
from reqmgr.recovery.tally import Tally
from reqmgr.recovery.verdicts import Verdict

MOST_GENERATIONS = 3
_TIME_MARGIN = 1.5  # As in PanDA, a job is sized as if its events took this much longer than was measured.
_WORTH_CHANGING = 1.05

# For each field that can be proposed, these are the caller's own fields that take its place.
REPLACED_BY = {
    "Memory": {"Memory"},
    "TimePerEvent": {"TimePerEvent"},
    "SplitFactor": {"SplitFactor", "EventsPerJob", "LumisPerJob", "FilesPerJob", "SplittingAlgo"},
    "SiteWhitelist": {"SiteWhitelist", "SiteBlacklist"},
    "SiteBlacklist": {"SiteWhitelist", "SiteBlacklist"},
}

J = TypeVar("J", bound=JobFact)


@dataclass(frozen=True, slots=True)
class Evidence:
    """Evidence is all that is known about the failures of one task.

    Where agents report exit codes and no attempts, `tally_of_exit_codes` makes the tally.
    """

    spec: Spec
    task: Task
    tally: Tally
    blame: Blame
    verdicts: Collection[Verdict]  # The jobs with these verdicts are to be recovered.
    known_from_documents: int  # This many failed jobs are not in the tally, and so have no cause.
    holders: Collection[frozenset[str]]  # Each is the set of sites that hold the input of some missing work.
    memory_cap_mb: int

    def jobs(self, kind: type[J]) -> Counter[J]:
        """Count the jobs to recover by their facts of one kind."""
        return Counter({fact: jobs for fact, jobs in self.tally[kind].items() if fact.verdict in self.verdicts})

    def jobs_ending_in(self, *codes: int) -> int:
        """Count the jobs to recover whose last attempt ended with one of these exit codes."""
        return sum(jobs for job, jobs in self.jobs(UnsuccessfulJob).items() if job.exit_code in codes)


class Reason(NamedTuple):
    """A reason explains a proposed change. A remark, which changes nothing, has an empty field."""

    field: str
    before: Any
    after: Any
    message: str


class Obstacle(NamedTuple):
    """An obstacle says why a retry cannot help some of the jobs."""

    code: str
    message: str
    jobs: int
    lifted_by: tuple[str, ...] = ()  # If the caller gives one of these fields a value, the obstacle is gone.


@dataclass
class Proposal:
    """A proposal holds the fields for a resubmission, the reasons for them, and what speaks against a retry."""

    failed_jobs: int  # This includes the jobs that an operator stopped, since their work is missing too.
    fields: dict[str, Any] = field(default_factory=dict)
    reasons: list[Reason] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    doubts: list[Obstacle] = field(default_factory=list)  # These draw a warning, but never a decline.

    def remark(self, message: str) -> None:
        """Add a reason that changes no field."""
        self.reasons.append(Reason("", None, None, message))

    def change(self, task: Task, reason: Reason) -> None:
        """Propose a value for one task."""
        self.fields[reason.field] = {task.name: reason.after}
        self.reasons.append(reason)

    def declined_for(self, overridden: Collection[str]) -> list[Obstacle]:
        """Return the obstacles that rule the resubmission out. It is made if it can help even one job."""
        standing = [obstacle for obstacle in self.obstacles if set(obstacle.lifted_by).isdisjoint(overridden)]
        if sum(obstacle.jobs for obstacle in standing) >= self.failed_jobs:
            return standing
        return []


def propose(evidence: Evidence) -> Proposal:
    """Return the proposal for one task's resubmission."""
    causes = causes_of_jobs(evidence.tally, evidence.blame, evidence.verdicts)
    stopped = count_stopped_jobs(evidence.tally, evidence.verdicts)
    proposal = Proposal(causes.total() + stopped + evidence.known_from_documents)
    proposal.obstacles.extend(_obstacles_in_the_request(evidence, proposal.failed_jobs))
    proposal.obstacles.extend(_obstacles_in_the_jobs(evidence, causes))
    proposal.obstacles.extend(_unexplained_failures(evidence, causes, proposal.failed_jobs))
    _propose_memory(evidence, proposal)
    _propose_time_and_size(evidence, proposal)
    _propose_sites(evidence, proposal)

    for cause in (Cause.SITE, Cause.INPUT, Cause.STAGE_OUT, Cause.UNKNOWN):
        if causes[cause]:
            proposal.remark(f"{_jobs(causes[cause])} failed with the cause {cause}, which calls for no more memory")
    if stopped:
        proposal.remark(f"an operator stopped {_jobs(stopped)}, which is no failure of a job or a site")
    if not proposal.failed_jobs:
        proposal.remark("no job failed, but some of the work never ran")
    if evidence.known_from_documents:
        proposal.remark(f"ACDC documents list {_jobs(evidence.known_from_documents)}, and give no cause")
    return proposal


def _jobs(count: int) -> str:
    return "1 job" if count == 1 else f"{count} jobs"


# Obstacles


def _obstacles_in_the_request(evidence: Evidence, failed_jobs: int) -> Iterator[Obstacle]:
    recovery = evidence.spec.recovery
    if recovery and recovery.depth >= MOST_GENERATIONS:
        message = f"{recovery.depth} generations of resubmission have been spent on this work"
        yield Obstacle("generations", message, failed_jobs)
    if evidence.task.splitting.get("lheInputFiles"):
        message = "the task reads LHE files, which a resubmission may read from the wrong event"
        yield Obstacle("lhe-input", message, failed_jobs)


def _obstacles_in_the_jobs(evidence: Evidence, causes: Counter[Cause]) -> Iterator[Obstacle]:
    if jobs := causes[Cause.PAYLOAD]:
        yield Obstacle("payload", f"{_jobs(jobs)} failed in the payload, and would again unless it is mended", jobs)
    if jobs := evidence.jobs_ending_in(*NEEDS_A_PERSON):
        yield Obstacle("stage-out", f"{_jobs(jobs)} had no permission or no quota to write the output", jobs)
    if jobs := evidence.jobs(UnreadableInput).total():
        yield Obstacle("bad-input", f"{_jobs(jobs)} could not read the input at several sites", jobs)
    if jobs := evidence.jobs_ending_in(LUMI_TOO_LONG):
        message = (
            f"{_jobs(jobs)} held one lumi that is estimated to take longer than JobTimeLimit, which no job size can "
            "mend; give a lower TimePerEvent if that is too high, or else a higher JobTimeLimit, and a SoftTimeout to "
            "match"
        )
        yield Obstacle("lumi-too-long", message, jobs, lifted_by=("TimePerEvent", "JobTimeLimit"))


def _unexplained_failures(evidence: Evidence, causes: Counter[Cause], failed_jobs: int) -> Iterator[Obstacle]:
    """Leave it to a person if no job succeeded, and all failed with one code or signal that explains nothing."""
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


# Memory


def _propose_memory(evidence: Evidence, proposal: Proposal) -> None:
    kills = evidence.jobs(MemoryKill)
    if not kills:
        return
    task = evidence.task
    cap_mb = evidence.memory_cap_mb
    ceiling_mb = max(cap_mb, task.memory_limit_mb)
    if stuck := sum(jobs for kill, jobs in kills.items() if kill.is_latest and kill.limit_mb >= ceiling_mb):
        message = f"{_jobs(stuck)} ran out of memory at {ceiling_mb:g} MB or more, and proposals stop at {cap_mb} MB"
        proposal.obstacles.append(Obstacle("memory-cap", message, stuck, lifted_by=("Memory",)))

    worst = max(kills, key=lambda kill: (kill.needed_mb, kill.limit_mb))
    memory_mb = min(worst.needed_mb, cap_mb)
    killed = f"{_jobs(kills.total())} ran out of memory under a limit of {worst.limit_mb:g} MB"
    if memory_mb > task.memory_limit_mb:
        message = f"{killed}: 1.3 x the limit or 1.1 x the peak, whichever is more, rounded up to 100 MB"
        if worst.needed_mb > cap_mb:
            message += f", would be {worst.needed_mb} MB, but the cap is {cap_mb} MB"
        proposal.change(task, Reason("Memory", task.memory_limit_mb, memory_mb, message))
    elif worst.limit_mb < task.memory_limit_mb:
        proposal.remark(f"{killed}, and the task has been raised to {task.memory_limit_mb:g} MB since")


# Time and job size


class _Division(NamedTuple):
    """The job size has to be divided by at least this factor, for this reason."""

    factor: float
    why: str


def _propose_time_and_size(evidence: Evidence, proposal: Proposal) -> None:
    task = evidence.task
    timed_out = evidence.jobs(TimeOut).total()
    out_of_disk = evidence.jobs(OutOfDisk).total()
    too_large = timed_out + out_of_disk
    what = f"{_jobs(too_large)} ran out of {_name_shortage(timed_out, out_of_disk)}"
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

    if indivisible := _sizes_of_timed_out_jobs(evidence)[1]:
        unit = cut_by(task.algorithm).removesuffix("s")
        message = f"{_jobs(indivisible)} that ran out of time held one {unit}, which no job size can divide"
        proposal.doubts.append(Obstacle("one-piece", message, indivisible))  # A quicker node may yet finish them.


def _name_shortage(timed_out: int, out_of_disk: int) -> str:
    if timed_out and out_of_disk:
        return "time or disk"
    return "time" if timed_out else "disk"


def _job_size(task: Task) -> int:
    """Return how many events, lumis or files one job of a worker is given."""
    name, _ = size_parameter(task.algorithm)
    return int(task.splitting[name])


def _propose_time_per_event(evidence: Evidence, proposal: Proposal) -> float:
    """Raise TimePerEvent to what was measured, so that jobs ask for the wall time that they need, and return it."""
    task = evidence.task
    estimate_s = task.time_per_event_s or 0
    measured_s = 0.0
    why = ""
    times = times_per_event(evidence.tally)
    if times.count:
        measured_s = times.percentile(95)
        why = f"the 95th percentile of {_jobs(times.count)} that succeeded"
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


# Sites


def _propose_sites(evidence: Evidence, proposal: Proposal) -> None:
    spec = evidence.spec
    allowed = list(spec.value("SiteWhitelist") or ())
    banned = list(spec.value("SiteBlacklist") or ())
    holders = () if spec.value("TrustSitelists") else evidence.holders
    for site, what in _find_bad_sites(evidence).items():
        others = set(allowed) - {site}
        alone_holds_input = any(site in sites and sites.isdisjoint(others) for sites in holders)
        if site not in allowed:
            proposal.remark(f"{what}; it is not in SiteWhitelist")
        elif not others:
            proposal.remark(f"{what}, but it is the last site")
        elif alone_holds_input or evidence.task.type is TaskType.MERGE:
            proposal.remark(f"{what}, but it alone holds some of the input")
        else:
            proposal.reasons.append(Reason("SiteBlacklist", banned, [*banned, site], what))
            allowed.remove(site)
            banned = [*banned, site]
            proposal.fields |= {"SiteWhitelist": allowed, "SiteBlacklist": banned}

    elsewhere: set[str] = set()
    for sites in holders:
        if sites.isdisjoint(allowed):
            elsewhere |= sites
    if elsewhere:
        named = ", ".join(sorted(elsewhere)[:10])
        proposal.remark(f"some input is only at {named}; add one of those to SiteWhitelist")


def _find_bad_sites(evidence: Evidence) -> dict[str, str]:
    """Return the sites that are blamed, or where jobs keep failing to read or write, each with an explanation."""
    tally = evidence.tally
    bad = {site: f"jobs keep failing at {site}, while the task succeeds elsewhere" for site in evidence.blame.sites}
    successes = successes_by_place(tally)
    for failure, jobs in tally[TransferFailure].items():
        site = failure.site
        if site not in bad and fails_there_alone(jobs, successes[Place(site)], tally.total(SucceededJob)):
            bad[site] = f"{jobs} jobs could not read or write at {site}, and others succeed elsewhere"
    return bad
