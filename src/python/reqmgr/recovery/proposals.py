"""How to size the resubmission of one failed task, and when a retry cannot help."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reqmgr.model.names import SITE
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType
from reqmgr.model.splitting import cut_by, job_size, size_parameter
from reqmgr.model.status import CANCELLED
from reqmgr.recovery.blame import SEVERAL_JOBS, Blame
from reqmgr.recovery.exit_codes import NEEDS_A_PERSON, OUT_OF_DISK, Cause
from reqmgr.recovery.summary import Spread, causes_of_jobs
from reqmgr.recovery.tally import Fact, Kind, Tally
from reqmgr.recovery.verdicts import Verdict

MOST_GENERATIONS = 3


@dataclass(frozen=True, slots=True)
class Evidence:
    spec: Spec
    task: Task
    tally: Tally
    blame: Blame
    verdicts: Collection[Verdict]  # Those of the jobs to recover.
    known_from_documents: int  # Failed jobs with no attempt, and so no cause.
    holders: Collection[frozenset[str]]  # For each piece of missing work that says so, the sites that hold its input.
    memory_cap_mb: int
    merged_in_vain: Sequence[str] = ()  # Merge tasks that have written some of this work to a dataset already.
    held_by: Sequence[str] = ()  # Unfinished resubmissions of a cancelled one.
    cancelled_above: str | None = None  # A resubmission whose later task this request goes on with.

    def facts(self, kind: Kind) -> list[tuple[Fact, int]]:
        """Of a kind whose first value is a verdict, without it."""
        return [(fact[1:], jobs) for fact, jobs in self.tally[kind] if fact[0] in self.verdicts]

    def jobs_ending_in(self, codes: Collection[int]) -> int:
        return sum(jobs for (_, code, *_), jobs in self.facts(Kind.OPEN_JOB) if code in codes)


class Reason(NamedTuple):
    field: str  # Empty for a remark.
    before: Any
    after: Any
    message: str


class Obstacle(NamedTuple):
    code: str
    message: str
    jobs: int  # Those that a retry cannot help.
    lifted_by: str = ""  # A field whose value, if the caller gives one, takes the obstacle away.


@dataclass
class Proposal:
    failed_jobs: int
    fields: dict[str, Any] = field(default_factory=dict)
    reasons: list[Reason] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    doubts: list[Obstacle] = field(default_factory=list)  # Warned of like obstacles, but they never decline.

    def remark(self, message: str) -> None:
        self.reasons.append(Reason("", None, None, message))

    def declined_for(self, overridden: Collection[str]) -> list[Obstacle]:
        """A task has one resubmission, so it is made if it can help even one job."""
        standing = [each for each in self.obstacles if each.lifted_by not in overridden]
        return standing if sum(each.jobs for each in standing) >= self.failed_jobs else []


def propose(evidence: Evidence) -> Proposal:
    causes = causes_of_jobs(evidence.tally, evidence.blame, evidence.verdicts)
    proposal = Proposal(causes.total() + evidence.known_from_documents)
    _request_obstacles(evidence, proposal)
    _job_obstacles(evidence, proposal, causes)
    _more_memory(evidence, proposal)
    _smaller_jobs(evidence, proposal)
    _other_sites(evidence, proposal)
    for cause in (Cause.SITE, Cause.INPUT, Cause.STAGE_OUT, Cause.UNKNOWN):
        if causes[cause]:
            proposal.remark(f"{_jobs(causes[cause])} failed with the cause {cause}, which calls for no more memory")
    if not proposal.failed_jobs:
        proposal.remark("no job failed, but some of the work that this resubmission was meant for never ran")
    if evidence.known_from_documents:
        proposal.remark(f"ACDC documents list {_jobs(evidence.known_from_documents)}, and give no cause")
    return proposal


def _jobs(count: int) -> str:
    return f"{count} job" if count == 1 else f"{count} jobs"


def _request_obstacles(evidence: Evidence, proposal: Proposal) -> None:
    spec, found = evidence.spec, {}
    if spec.recovery and spec.recovery.depth >= MOST_GENERATIONS:
        found["generations"] = f"{spec.recovery.depth} generations of resubmission have been spent on this work"
    if spec.status in CANCELLED:
        found["cancelled"] = f"the request is {spec.status}, and has let go of its datasets"
    elif evidence.cancelled_above:
        found["cancelled"] = (
            f"it goes on with {evidence.cancelled_above}, which was cancelled; recover that one's parent"
        )
    if evidence.held_by:
        found["still-held"] = f"{evidence.held_by[0]} still has some of this work; let it complete, or cancel it"
    if evidence.merged_in_vain:
        found["already-merged"] = (
            f"{', '.join(evidence.merged_in_vain[:3])} wrote some of this work to a dataset before a cancellation, "
            "and it would be there twice unless those files are removed first"
        )
    if evidence.task.splitting.get("lheInputFiles"):
        found["lhe-input"] = "the task reads LHE files, which a resubmission may read from the wrong event"
    proposal.obstacles += (Obstacle(code, message, proposal.failed_jobs) for code, message in found.items())


def _job_obstacles(evidence: Evidence, proposal: Proposal, causes: Counter[Cause]) -> None:
    counted = (
        ("payload", causes[Cause.PAYLOAD], "failed in the payload, and would again unless it is mended"),
        ("stage-out", evidence.jobs_ending_in(NEEDS_A_PERSON), "had no permission or no quota to write the output"),
        ("bad-input", sum(n for _, n in evidence.facts(Kind.BAD_INPUT)), "could not read the input at several sites"),
    )
    proposal.obstacles += (Obstacle(code, f"{_jobs(jobs)} {what}", jobs) for code, jobs, what in counted if jobs)
    endings = {(code, signal) for (_, code, signal, *_), _ in evidence.facts(Kind.OPEN_JOB)}
    all_unknown = causes[Cause.UNKNOWN] == proposal.failed_jobs > 1 and not evidence.tally[Kind.SUCCEEDED_JOB]
    if all_unknown and len(endings) == 1:
        code, signal = endings.pop()
        if (code or signal) and code not in OUT_OF_DISK:
            ending = f"exit code {code}" if code else f"signal {signal}"
            message = f"all {proposal.failed_jobs} jobs failed alike, with {ending}, and nothing says why"
            proposal.obstacles.append(Obstacle("all-alike", message, proposal.failed_jobs))


def _more_memory(evidence: Evidence, proposal: Proposal) -> None:
    task, cap, kills = evidence.task, evidence.memory_cap_mb, evidence.facts(Kind.MEMORY_KILL)
    ceiling = max(cap, task.memory_limit_mb)
    if stuck := sum(jobs for (limit, _), jobs in kills if limit >= ceiling):
        message = f"{_jobs(stuck)} ran out of memory at {ceiling:g} MB or more, and proposals stop at {cap} MB"
        proposal.obstacles.append(Obstacle("memory-cap", message, stuck, "Memory"))
    if not kills:
        return
    need, limit = max((need, limit) for (limit, need), _ in kills)
    killed = f"{_jobs(sum(jobs for _, jobs in kills))} ran out of memory under a limit of {limit:g} MB"
    if min(need, cap) > task.memory_limit_mb:
        rule = "1.3 x the limit or 1.1 x the peak, whichever is more, rounded up to 100 MB"
        message = f"{killed}: {rule}" + (f", would be {need} MB, but the cap is {cap} MB" if need > cap else "")
        proposal.fields["Memory"] = {task.name: min(need, cap)}
        proposal.reasons.append(Reason("Memory", task.memory_limit_mb, min(need, cap), message))
    elif limit < task.memory_limit_mb:
        proposal.remark(f"{killed}, and the task has been raised to {task.memory_limit_mb:g} MB since")


def _smaller_jobs(evidence: Evidence, proposal: Proposal) -> None:
    task = evidence.task
    timed_out, out_of_disk = sum(n for _, n in evidence.facts(Kind.TIME_OUT)), evidence.jobs_ending_in(OUT_OF_DISK)
    if not (jobs := timed_out + out_of_disk):
        return
    what = f"{_jobs(jobs)} ran out of {' or '.join(['time'] * bool(timed_out) + ['disk'] * bool(out_of_disk))}"
    if task.type not in WORKERS:
        proposal.remark(f"{what}, but a {task.type} task has no job size to divide")
    elif task.splitting[size_parameter(task.algorithm)[0]] <= task.splitting.get("events_per_lumi", 1):
        message = f"{what}, and a job of {job_size(task)} cannot shrink"
        proposal.obstacles.append(Obstacle("smallest-job", message, jobs, "SplittingAlgo"))
    else:
        factor, why = _split_factor(evidence)
        proposal.fields["SplitFactor"] = {task.name: factor}
        proposal.reasons.append(Reason("SplitFactor", 1, factor, f"{what} at {job_size(task)} a job: {why}"))
        if smallest := sum(jobs for held, jobs in _held_by_timed_out(evidence) if held == 1):
            unit = cut_by(task.algorithm).removesuffix("s")
            message = f"{_jobs(smallest)} that ran out of time held one {unit}, which no job size can divide"
            proposal.doubts.append(Obstacle("one-piece", message, smallest))  # A quicker node may yet finish them.


def _held_by_timed_out(evidence: Evidence) -> list[tuple[int, int]]:
    """How many of what the task is cut by they held, where that is known, and how many such jobs there were."""
    place = ("events", "lumis", "files").index(cut_by(evidence.task.algorithm))
    return [(held[place], jobs) for held, jobs in evidence.facts(Kind.TIME_OUT) if held[place]]


def _split_factor(evidence: Evidence) -> tuple[float, str]:
    task, target_s = evidence.task, evidence.spec.value("JobTargetSeconds")
    size = task.splitting.get("events_per_job")
    largest = max((events for (events, *_), _ in evidence.facts(Kind.TIME_OUT) if events), default=None)
    choices = [(2.0, "halve it")]
    if size and largest and largest < size and task.type is not TaskType.PRODUCTION:
        choices.append((2 * size / largest, f"halve the {largest} events that those jobs really held"))
    held = max((held for held, _ in _held_by_timed_out(evidence)), default=0)
    if not size and 1 < held < (allowed := task.splitting[size_parameter(task.algorithm)[0]]):
        unit = cut_by(task.algorithm)
        choices.append((2 * allowed / held, f"halve the {held} {unit} that those jobs really held"))
    times = Spread(evidence.tally[Kind.TIME_PER_EVENT])
    if times.count and (events := size or largest):
        p95 = times.percentile(95)
        why = f"fit {target_s} s at 1.5 x {p95:g} s an event, the 95th percentile of the successful jobs"
        choices.append((1.5 * p95 * events / target_s, why))
    factor, why = max(choices, key=lambda choice: choice[0])
    return min(math.ceil(round(factor * 100, 6)) / 100, PARAMETERS["SplitFactor"].maximum), why


def _other_sites(evidence: Evidence, proposal: Proposal) -> None:
    spec, task = evidence.spec, evidence.task
    allowed, banned = list(spec.value("SiteWhitelist") or ()), list(spec.value("SiteBlacklist") or ())
    holders = () if spec.value("TrustSitelists") else evidence.holders
    for site, what in _bad_sites(evidence).items():
        others = set(allowed) - {site}
        if site not in allowed:
            proposal.remark(f"{what}; it is not in SiteWhitelist")
        elif not others:
            proposal.remark(f"{what}, but it is the last site")
        elif task.type is TaskType.MERGE or any(site in sites and not sites & others for sites in holders):
            proposal.remark(f"{what}, but it alone holds some of the input")
        else:
            allowed.remove(site)
            before, banned = banned, [*banned, site]
            proposal.reasons.append(Reason("SiteBlacklist", before, banned, what))
            proposal.fields |= {"SiteWhitelist": allowed, "SiteBlacklist": banned}
    if elsewhere := sorted({site for sites in holders if sites.isdisjoint(allowed) for site in sites}):
        proposal.remark(f"some input is only at {', '.join(elsewhere[:10])}; add one of those to SiteWhitelist")


def _bad_sites(evidence: Evidence) -> dict[str, str]:
    """Those that are blamed, and those where several jobs could not read or write, while the task works elsewhere."""
    tally = evidence.tally
    bad = {site: f"jobs keep failing at {site}, while the task succeeds elsewhere" for site in evidence.blame.sites}
    succeeded: Counter[str] = Counter()
    for (cause, _, site, _), count in tally[Kind.ATTEMPT]:
        succeeded[site] += count if cause is None else 0
    for (site,), jobs in tally[Kind.TRANSFER_FAILED]:
        if jobs >= SEVERAL_JOBS and succeeded[site] < min(jobs, succeeded.total()):
            bad.setdefault(site, f"{jobs} jobs could not read or write at {site}, and others succeed elsewhere")
    return bad


def site_of(location: str) -> str | None:
    """The compute site of a storage name: T1_US_FNAL for T1_US_FNAL_Disk. Tape is of no use to a job."""
    site = location.removesuffix("_Disk")
    return site if SITE.matches(site) and not site.endswith(("_Tape", "_MSS", "_Buffer", "_Export")) else None
