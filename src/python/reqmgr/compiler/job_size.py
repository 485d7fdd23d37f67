"""A worker's algorithm and job size, from the values in force."""

import math
from dataclasses import dataclass

from reqmgr.model.record import LayerKind
from reqmgr.model.setting import Setting, Settings
from reqmgr.model.spec import TaskType

_EVENT_ALGORITHMS = ("EventBased", "EventAwareLumiBased")


@dataclass(frozen=True, slots=True)
class JobSize:
    """Where the algorithm counts events."""

    per_job: Setting
    per_lumi: Setting | None


@dataclass(frozen=True, slots=True)
class Fixed:
    """A job size that has already laid down lumis: the parent's, or this request's once an agent has acquired it."""

    size: JobSize
    time_per_event: float
    chosen: Setting | None
    acquired: bool


def algorithm_of(kind: TaskType, slot: Settings) -> str:
    if kind is TaskType.PRODUCTION:
        return "EventBased"
    said = slot.get("SplittingAlgo")
    return said.value if said else "FileBased" if kind is TaskType.SKIM else "EventAwareLumiBased"


def total_events(kind: TaskType, slot: Settings) -> int | None:
    if "RequestNumEvents" not in slot:
        return None
    return int(slot["RequestNumEvents"].value / (filter_efficiency(slot) if kind is TaskType.PRODUCTION else 1))


def filter_efficiency(slot: Settings) -> float:
    return float(slot["FilterEfficiency"].value) if "FilterEfficiency" in slot else 1


def chosen_size(slot: Settings) -> Setting | None:
    said = slot.get("EventsPerJob")
    return said if said and said.value else None


def events_in_a_job(
    kind: TaskType, slot: Settings, target_s: Setting, in_chain: bool, fixed: Fixed | None
) -> JobSize | None:
    algorithm, chosen = algorithm_of(kind, slot), chosen_size(slot)
    if algorithm not in _EVENT_ALGORITHMS:
        return None
    lumi = slot.get("EventsPerLumi")
    if fixed and lumi and fixed.size.per_lumi and not _edited(lumi):
        lumi = fixed.size.per_lumi
    time = slot["TimePerEvent"]
    if fixed and chosen is fixed.chosen and (fixed.acquired or time.value == fixed.time_per_event):
        return JobSize(fixed.size.per_job, (lumi or fixed.size.per_lumi) if algorithm == "EventBased" else None)
    lumi = lumi or (fixed.size.per_lumi if fixed else None)
    if chosen and _edited(chosen):
        job = chosen
    else:
        derived = (("JobTargetSeconds", target_s), ("TimePerEvent", time))
        formula = "JobTargetSeconds / TimePerEvent"
        job = chosen or Setting(max(1, int(target_s.value / time.value)), formula=formula, inputs=derived)
        if in_chain:
            job = _fitted(job, lumi, total_events(kind, slot), lumi_is_fixed=bool(fixed and fixed.size.per_lumi))
        if fixed and lumi and kind is TaskType.PRODUCTION and not chosen:
            job = tiling(job, lumi, fixed.size.per_job)
    if algorithm != "EventBased" or not (in_chain or lumi):
        return JobSize(job, None)
    if lumi is None or (lumi.value > job.value and not fixed and not _edited(lumi)):
        lumi = Setting(job.value, replaced=lumi, formula="one lumi for each job", inputs=(("EventsPerJob", job),))
    return JobSize(job, lumi)


def tiling(job: Setting, lumi: Setting, parent: Setting) -> Setting:
    """The largest job of whole lumis, up to this one, that divides the parent's. Any other would lose lumis."""
    lumis, remainder = divmod(parent.value, lumi.value)
    events = parent.value if remainder else lumi.value * _largest_divisor(lumis, max(1, job.value // lumi.value))
    if events == job.value:
        return job
    inputs = (("EventsPerJob", job), ("EventsPerLumi", lumi), ("the parent's EventsPerJob", parent))
    return Setting(events, job.layer, job.path, None, "lowered to whole lumis that divide the parent's job", inputs)


def _edited(setting: Setting) -> bool:
    """A size set on an existing request is taken exactly. Only a creation's is fitted."""
    return setting.layer is not None and setting.layer.kind not in (LayerKind.CREATION, LayerKind.COPY, LayerKind.CLONE)


def _fitted(job: Setting, lumi: Setting | None, total: int | None, lumi_is_fixed: bool) -> Setting:
    events = min(job.value, total or job.value)
    if lumi and (lumi_is_fixed or lumi.value <= events):
        events = lumi.value * max(1, round(events / lumi.value))
    if events == job.value:
        return job
    inputs = (("EventsPerJob", job), *([("EventsPerLumi", lumi)] if lumi else []))
    return Setting(events, job.layer, job.path, None, "at most the events requested, in whole lumis", inputs)


def _largest_divisor(number: int, limit: int) -> int:
    if limit >= number:
        return number
    # Divisors pair up around the square root. Past a million trials a small one will do: it still tiles.
    small = [d for d in range(1, min(math.isqrt(number), limit, 10**6) + 1) if number % d == 0]
    return max(d for each in small for d in (each, number // each) if d <= limit)
