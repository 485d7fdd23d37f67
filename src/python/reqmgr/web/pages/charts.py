"""This module lays out the charts. Positions are percentages, so a chart fits any width and its text keeps its size."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reqmgr.model.replies.campaigns import HourRow
from reqmgr.model.replies.jobs import AttemptRow, HistogramBar, Percentiles

_MOST_TICKS = 6
_BARS_BETWEEN_TICKS = (1, 2, 5, 10, 20, 50)
_LEAST_HEIGHT = 2.0  # One attempt among thousands still shows.
_LEAST_WIDTH = 0.8  # One missing lumi among thousands still shows.
_HOUR_S = 3600
_DAY_S = 24 * _HOUR_S
_HOURS_BETWEEN_TICKS = (1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 720, 2160, 4380, 8760)
_LONGEST_PAST_S = 3 * 365 * _DAY_S  # Agents report the times, and a wrong clock must not flatten the whole curve.
_FURTHEST_FORECAST = 4  # The forecast takes at most this many times the width of the past.


class Tick(NamedTuple):
    """This is a label on an axis."""

    at: float
    label: str


class Span(NamedTuple):
    """This is a stretch of an axis."""

    left: float
    width: float


class Point(NamedTuple):
    """This is a place on a chart, measured from its top left corner."""

    x: float
    y: float


@dataclass(frozen=True, slots=True)
class Segment:
    """This is one part of a stacked bar. The style sheet colours it by its kind."""

    kind: str
    left: float
    width: float


def segments(amounts: Mapping[str, float], whole: float | None = None) -> list[Segment]:
    """Return a segment for each kind that has an amount. They fill the bar, unless `whole` is more than their sum."""
    whole = whole or sum(amounts.values())
    widths = {kind: max(100 * amount / whole, _LEAST_WIDTH) for kind, amount in amounts.items() if amount > 0}
    scale = 100 / max(100, sum(widths.values()))
    laid_out = []
    left = 0.0
    for kind, width in widths.items():
        laid_out.append(Segment(kind, left, scale * width))
        left += scale * width
    return laid_out


@dataclass(frozen=True, slots=True)
class Bar:
    """This is one bar of a histogram, with the heights of its two parts."""

    counts: HistogramBar
    left: float
    succeeded: float
    failed: float


@dataclass(frozen=True, slots=True)
class Histogram:
    """These are the memory peaks of a task's attempts, against their limit."""

    bars: list[Bar]
    bar_width: float
    tallest: int
    limit_at: float
    ticks: list[Tick]


def histogram(memory: Percentiles) -> Histogram:
    """Lay out the `memory_mb` of a failure summary, which must have at least one bar."""
    all_counts = memory["histogram"]
    low = all_counts[0]["from"]
    high = all_counts[-1]["to"]
    width = 100 / len(all_counts)
    tallest = max(counts["succeeded"] + counts["failed"] for counts in all_counts)

    def height(count: int) -> float:
        return max(100 * count / tallest, _LEAST_HEIGHT) if count else 0

    bars = []
    for position, counts in enumerate(all_counts):
        bars.append(Bar(counts, position * width, height(counts["succeeded"]), height(counts["failed"])))
    bars_between = next(count for count in _BARS_BETWEEN_TICKS if len(bars) <= count * _MOST_TICKS)
    step = bars_between * (high - low) // len(bars)
    ticks = [Tick(bar.left, f"{bar.counts['from']:,}") for bar in bars if bar.counts["from"] % step == 0]
    limit_at = 100 * ((memory["limit"] or low) - low) / (high - low)
    return Histogram(bars, width, tallest, limit_at, ticks)


@dataclass(frozen=True, slots=True)
class Timeline:
    """This is a job's attempts in time. An attempt that has no time has no span."""

    start: float
    end: float
    spans: list[Span | None]


def timeline(attempts: Sequence[AttemptRow]) -> Timeline | None:
    """Lay out a job's attempts, or return None if none of them has a time."""
    times_of_each = [_times_of(attempt) for attempt in attempts]
    all_times = [moment for times in times_of_each for moment in times]
    if not all_times:
        return None
    start = min(all_times)
    length = (max(all_times) - start) or 1
    spans: list[Span | None] = []
    for times in times_of_each:
        if times:
            spans.append(Span(100 * (min(times) - start) / length, 100 * (max(times) - min(times)) / length))
        else:
            spans.append(None)
    return Timeline(start, max(all_times), spans)


def _times_of(attempt: AttemptRow) -> list[float]:
    return [moment for moment in (attempt["started"], attempt["ended"]) if moment is not None]


@dataclass(frozen=True, slots=True)
class Curve:
    """This is the share that was done at each time.

    If there is a forecast, it leads from the last point to that one.
    """

    points: list[Point]
    forecast: Point | None
    ticks: list[Tick]
    start: float


def done_over_time(hours: Sequence[HourRow], fraction: float | None, eta: float | None, now: float) -> Curve | None:
    """Lay out how a campaign came to be `fraction` done, or return None if no job has succeeded.

    The ledger keeps no past, so the curve spreads today's share over the hours in which the jobs succeeded.
    """
    hours = [hour for hour in hours if now - _LONGEST_PAST_S < hour["start"] < now and hour["jobs"]]
    if not hours or fraction is None:
        return None
    start = hours[0]["start"]
    is_finished = eta is None and fraction == 1
    present = min(now, hours[-1]["start"] + _HOUR_S) if is_finished else now
    end = present
    forecast = None
    if eta is not None and eta > present:
        end = min(eta, present + _FURTHEST_FORECAST * (present - start))
        share_at_end = fraction + (1 - fraction) * (end - present) / (eta - present)
        forecast = Point(100, 100 - 100 * share_at_end)

    def point(moment: float, share: float) -> Point:
        return Point(100 * (moment - start) / (end - start), 100 - 100 * share)

    share_per_job = fraction / sum(hour["jobs"] for hour in hours)
    jobs = 0
    points = []
    for hour in hours:
        points.append(point(hour["start"], jobs * share_per_job))
        jobs += hour["jobs"]
        points.append(point(min(hour["start"] + _HOUR_S, present), jobs * share_per_job))
    points.append(point(present, fraction))
    return Curve(list(dict.fromkeys(points)), forecast, _time_ticks(start, end), start)


def _time_ticks(start: float, end: float) -> list[Tick]:
    """Return a few round times between two moments. Midnight is labelled with its date."""
    steps = [hours * _HOUR_S for hours in _HOURS_BETWEEN_TICKS]
    step = next((step for step in steps if end - start <= step * _MOST_TICKS), 3 * steps[-1])
    first = int(start + -start % step)
    ticks = []
    for moment in range(first, int(end) + 1, step):
        pattern = "%H:%M" if moment % _DAY_S else "%d %b"
        ticks.append(Tick(100 * (moment - start) / (end - start), time.strftime(pattern, time.gmtime(moment))))
    return ticks
