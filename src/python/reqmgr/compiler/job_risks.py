"""This module warns of jobs and lumis that are too long, too large or too small."""

import math
from collections.abc import Iterator

from reqmgr.compiler.job_size import filter_efficiency
from reqmgr.model.job import LARGEST_DISK_GB, LONGEST_JOB_HOURS
from reqmgr.model.problems import Problem
from reqmgr.model.spec import WORKERS, Spec, Task

_FEWEST_EVENTS_IN_A_LUMI = 20  # Below this, the bookkeeping for each lumi outweighs its events.
_SHORTEST_TIMEOUT_S = 100  # A shorter one was meant in hours.
_HIGHEST_NUMBER = 2**32 - 1  # Agents and CMSSW count a generator's events and lumis in 32 bits.


def job_warnings(spec: Spec) -> Iterator[Problem]:
    """Yield the warnings about the jobs of every task."""
    if spec.soft_timeout_s < _SHORTEST_TIMEOUT_S:
        message = f"it is in seconds, so every job is stopped after {spec.soft_timeout_s} s"
        yield Problem("SoftTimeout", "wrong-unit", message)
    for task in spec.tasks.values():
        if "Memory" in task.settings:
            yield from _badly_sized_jobs(spec, task)
        if task.retry_memory_mb and task.retry_memory_mb[-1] <= task.memory_limit_mb:
            message = f"no size is above the {task.memory_limit_mb:g} MB of {task.name}, so no retry would get more"
            yield Problem(task.settings["RetryMemory"].sent_as, "no-effect", message)
    if spec.top.generation:
        yield from _badly_sized_lumis(spec)
        yield from _numbers_out_of_range(spec.top)


def generated_lumis(generator: Task) -> range:
    """Return the lumi numbers that a generator uses. Each job starts a new lumi."""
    assert generator.generation
    job = generator.splitting["events_per_job"]
    lumi = generator.splitting["events_per_lumi"]
    whole_jobs, rest = divmod(generator.generation.total_events, job)
    count = whole_jobs * math.ceil(job / lumi) + math.ceil(rest / lumi)
    return range(generator.generation.first_lumi, generator.generation.first_lumi + count)


def _longest_job_s(spec: Spec) -> int:
    return min(spec.soft_timeout_s, LONGEST_JOB_HOURS * 3600)


def _limit_in_words(spec: Spec) -> str:
    if spec.soft_timeout_s < LONGEST_JOB_HOURS * 3600:
        return f"the SoftTimeout of {spec.soft_timeout_s / 3600:.3g} hours"
    return str(LONGEST_JOB_HOURS)


def _badly_sized_jobs(spec: Spec, task: Task) -> Iterator[Problem]:
    # Where the input files decide how large a job is, it still has an event for each of its lumis.
    events = task.splitting.get("events_per_job") or task.splitting.get("lumis_per_job", 1)
    at_least = "" if "events_per_job" in task.splitting else "at least "
    remedy = "; split it finer" if events > 1 else ""
    time_per_event_s = task.time_per_event_s or 0
    seconds = events * time_per_event_s
    if seconds > _longest_job_s(spec):
        is_cut_short = spec.settings["SoftTimeout"].was_set and seconds <= LONGEST_JOB_HOURS * 3600
        message = f"a job of {task.name} would take {at_least}{seconds / 3600:.1f} hours, above {_limit_in_words(spec)}"
        yield Problem("SoftTimeout" if is_cut_short else "TimePerEvent", "long-job", message + remedy)
    elif time_per_event_s > task.splitting.get("job_time_limit", time_per_event_s):
        message = f"one event of {task.name} takes longer, so WMCore's agents fail each file of one lumi without a try"
        yield Problem("JobTimeLimit", "long-job", message)
    gigabytes = events * (task.size_per_event_kb or 0) / 1e6
    if gigabytes > LARGEST_DISK_GB:
        message = f"a job of {task.name} would write {at_least}{gigabytes:.1f} GB, above {LARGEST_DISK_GB}"
        yield Problem("SizePerEvent", "large-job", message + remedy)


def _badly_sized_lumis(spec: Spec) -> Iterator[Problem]:
    """Warn of a generator's lumis. No later task can cut one in two, unless it is split by events."""
    generator = spec.top
    kept = generator.splitting["events_per_lumi"] * filter_efficiency(generator.settings)
    if kept < _FEWEST_EVENTS_IN_A_LUMI:
        message = f"a lumi of {generator.name} would keep {kept:g} events, under {_FEWEST_EVENTS_IN_A_LUMI}"
        yield Problem("EventsPerLumi", "small-lumi", f"{message}; raise EventsPerLumi")
    kept_by_task = {generator.name: kept}
    for task in spec.tasks.values():
        if task.parent is None:
            continue
        events = kept_by_task[task.name] = kept_by_task[task.parent]
        if task.type in WORKERS:
            kept_by_task[task.name] *= filter_efficiency(task.settings)
            if task.algorithm != "EventBased":
                yield from _lumis_too_large_for(spec, task, events)


def _lumis_too_large_for(spec: Spec, task: Task, events_in_a_lumi: float) -> Iterator[Problem]:
    lumis = _fewest_lumis_in_a_job(spec, task)
    work = "one lumi" if lumis == 1 else f"a job of {lumis} lumis"
    because = f"a lumi of {spec.top.name} has {events_in_a_lumi:.0f} events"
    remedy = "lower EventsPerLumi" if lumis == 1 else f"lower EventsPerLumi, or split {task.name} finer"
    lumi_s = events_in_a_lumi * (task.time_per_event_s or 0)
    if lumis * lumi_s > _longest_job_s(spec):
        effect = f"{work} would take {task.name} {lumis * lumi_s / 3600:.1f} hours, above {_limit_in_words(spec)}"
        yield Problem("EventsPerLumi", "long-job", f"{because}, so {effect}; {remedy}")
    elif lumi_s > task.splitting.get("job_time_limit", lumi_s):
        effect = f"one lumi would take {task.name} {lumi_s:.0f} s, above its JobTimeLimit"
        yield Problem("EventsPerLumi", "long-job", f"{because}, so {effect}; {remedy}")
    gigabytes = lumis * events_in_a_lumi * (task.size_per_event_kb or 0) / 1e6
    if gigabytes > LARGEST_DISK_GB:
        effect = f"{work} would make {task.name} write {gigabytes:.1f} GB, above {LARGEST_DISK_GB}"
        yield Problem("EventsPerLumi", "large-job", f"{because}, so {effect}; {remedy}")


def _fewest_lumis_in_a_job(spec: Spec, task: Task) -> int:
    """Return how many generated lumis a whole job of a later task has at least."""
    if task.algorithm != "FileBased":
        return int(task.splitting.get("lumis_per_job", 1))
    generator = spec.top
    lumis_in_a_file = 1
    if spec.links[task.link].input_link == generator.name:  # No file is smaller than what one of its jobs writes.
        lumis_in_a_file = max(1, generator.splitting["events_per_job"] // generator.splitting["events_per_lumi"])
    return int(task.splitting["files_per_job"] * lumis_in_a_file)


def _numbers_out_of_range(generator: Task) -> Iterator[Problem]:
    assert generator.generation
    if generator.generation.first_event > _HIGHEST_NUMBER:
        message = f"WMCore's agents number events up to {_HIGHEST_NUMBER}, and would start from 1 instead"
        yield Problem("FirstEvent", "refused-later", message)
    last_lumi = generated_lumis(generator).stop - 1
    if last_lumi > _HIGHEST_NUMBER:
        field = "FirstLumi" if generator.generation.first_lumi > 1 else "EventsPerLumi"
        yield Problem(
            field, "refused-later", f"the last lumi would be {last_lumi}, and CMSSW's end at {_HIGHEST_NUMBER}"
        )
