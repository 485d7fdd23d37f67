"""This module works out a worker's splitting algorithm and job size from its values in force."""

import math

from msgspec import Struct

from reqmgr.model.setting import Origin, Setting, Settings, value_of
from reqmgr.model.spec import TaskType

_ALGORITHMS_THAT_COUNT_EVENTS = ("EventBased", "EventAwareLumiBased")
# The search for a divisor stops here. A smaller divisor than the best one still loses no lumis.
_MOST_DIVISORS_TRIED = 10**6


class JobSize(Struct, frozen=True):
    """These are the events in one job and in one lumi, for an algorithm that counts events."""

    per_job: Setting
    per_lumi: Setting | None


class FixedSize(Struct, frozen=True):
    """This is a job size by which work has already been cut: the parent's, or this request's own."""

    size: JobSize
    time_per_event: float  # The value in force when the size was fixed.
    chosen: Setting | None  # The size that a user had chosen by then, if any.
    is_final: bool  # It is this request's own, so it no longer follows TimePerEvent.


def algorithm_of(task_type: TaskType, settings: Settings) -> str:
    """Return the splitting algorithm of a worker."""
    if task_type is TaskType.PRODUCTION:
        return "EventBased"
    default = "FileBased" if task_type is TaskType.SKIM else "EventAwareLumiBased"
    return str(value_of(settings, "SplittingAlgo", default))


def filter_efficiency(settings: Settings) -> float:
    """Return the share of generated events that a task keeps."""
    return float(value_of(settings, "FilterEfficiency", 1))


def total_events(task_type: TaskType, settings: Settings) -> int | None:
    """Return how many events a task has to run to give the number requested, or None if none was requested."""
    requested = value_of(settings, "RequestNumEvents")
    if requested is None:
        return None
    if task_type is TaskType.PRODUCTION:
        return int(requested / filter_efficiency(settings))
    return int(requested)


def chosen_size(settings: Settings) -> Setting | None:
    """Return the EventsPerJob that a user chose, or None if it is left to be derived."""
    setting = settings.get("EventsPerJob")
    return setting if setting and setting.value else None


def job_size_of(
    task_type: TaskType, settings: Settings, target_s: Setting, *, in_chain: bool, fixed: FixedSize | None
) -> JobSize | None:
    """Return the size of a worker's jobs, or None if its algorithm does not count events."""
    algorithm = algorithm_of(task_type, settings)
    if algorithm not in _ALGORITHMS_THAT_COUNT_EVENTS:
        return None
    lumi = _lumi_size(settings, fixed)
    if fixed and _stays(fixed, settings):
        return JobSize(fixed.size.per_job, lumi if algorithm == "EventBased" else None)

    chosen = chosen_size(settings)
    job = chosen or _derived_size(target_s, settings["TimePerEvent"])
    if in_chain and not _is_taken_exactly(job):
        lumi_is_fixed = bool(fixed and fixed.size.per_lumi)
        job = _fitted(job, lumi, total_events(task_type, settings), lumi_is_fixed)
    if fixed and lumi and task_type is TaskType.PRODUCTION and not chosen:
        job = lowered_to_divide(job, lumi, fixed.size.per_job)

    if algorithm != "EventBased" or not (in_chain or lumi):
        return JobSize(job, None)
    if lumi is None or (lumi.value > job.value and not fixed and not _is_taken_exactly(lumi)):
        lumi = Setting(job.value, replaced=lumi, formula="one lumi for each job", inputs=(("EventsPerJob", job),))
    return JobSize(job, lumi)


def lowered_to_divide(job: Setting, lumi: Setting, parent_job: Setting) -> Setting:
    """Return the largest job of whole lumis, up to this one, that divides the parent's. Any other would lose lumis."""
    parent_lumis, remainder = divmod(parent_job.value, lumi.value)
    if remainder:
        events = parent_job.value
    else:
        events = lumi.value * _largest_divisor(parent_lumis, limit=max(1, job.value // lumi.value))
    if events == job.value:
        return job
    formula = "lowered to whole lumis that divide the parent's job"
    inputs = (("EventsPerJob", job), ("EventsPerLumi", lumi), ("the parent's EventsPerJob", parent_job))
    return Setting(events, job.layer, job.path, formula=formula, inputs=inputs, adjusted_from=job)


def _lumi_size(settings: Settings, fixed: FixedSize | None) -> Setting | None:
    """Return the lumi size that work was cut by, unless there is none or an edit has given another."""
    in_force = settings.get("EventsPerLumi")
    if in_force and _is_taken_exactly(in_force):
        return in_force
    if fixed and fixed.size.per_lumi:
        return fixed.size.per_lumi
    return in_force


def _stays(fixed: FixedSize, settings: Settings) -> bool:
    """Return whether nothing has changed that could move a fixed size."""
    if chosen_size(settings) is not fixed.chosen:
        return False
    return fixed.is_final or bool(settings["TimePerEvent"].value == fixed.time_per_event)


def _is_taken_exactly(size: Setting) -> bool:
    """Return whether a size was set on an existing request. One that is derived or set at creation is fitted."""
    return size.origin in (Origin.EDIT, Origin.CAMPAIGN)


def _derived_size(target_s: Setting, time_per_event: Setting) -> Setting:
    events = max(1, int(target_s.value / time_per_event.value))
    inputs = (("JobTargetSeconds", target_s), ("TimePerEvent", time_per_event))
    return Setting(events, formula="JobTargetSeconds / TimePerEvent", inputs=inputs)


def _fitted(job: Setting, lumi: Setting | None, total: int | None, lumi_is_fixed: bool) -> Setting:
    """Return the job size capped at the events requested, and rounded to whole lumis."""
    events = min(job.value, total) if total else job.value
    if lumi and (lumi_is_fixed or lumi.value <= events):
        events = lumi.value * max(1, round(events / lumi.value))
    if events == job.value:
        return job
    inputs = [("EventsPerJob", job)]
    if lumi:
        inputs.append(("EventsPerLumi", lumi))
    formula = "at most the events requested, in whole lumis"
    return Setting(events, job.layer, job.path, formula=formula, inputs=tuple(inputs), adjusted_from=job)


def _largest_divisor(number: int, limit: int) -> int:
    """Return the largest divisor of `number` that is not above `limit`."""
    if limit >= number:
        return number
    largest = 1
    # Divisors come in pairs, one on each side of the square root.
    for small in range(1, min(math.isqrt(number), limit, _MOST_DIVISORS_TRIED) + 1):
        if number % small == 0:
            large = number // small
            largest = max(largest, large if large <= limit else small)
    return largest
