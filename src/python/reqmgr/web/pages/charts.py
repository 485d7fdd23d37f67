"""The geometry of the charts. Positions are percentages, so that a chart fits any width and its text keeps its size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_MOST_TICKS = 6
_BARS_BETWEEN_TICKS = (1, 2, 5, 10, 20, 50)
_LEAST_HEIGHT = 2.0  # One attempt among thousands still shows.


@dataclass(frozen=True, slots=True)
class Bar:
    counts: Mapping[str, int]
    left: float
    succeeded: float  # Heights.
    failed: float


@dataclass(frozen=True, slots=True)
class Histogram:
    bars: list[Bar]
    bar_width: float
    tallest: int
    limit_at: float
    ticks: list[tuple[float, int]]


@dataclass(frozen=True, slots=True)
class Timeline:
    start: float
    end: float
    spans: list[tuple[float, float] | None]  # Each attempt's left edge and width, if it has a time.


def histogram(memory: Mapping[str, Any]) -> Histogram:
    """Of a failure summary's `memory_mb`, which has at least one bar."""
    counted = memory["histogram"]
    low, high, width = counted[0]["from"], counted[-1]["to"], 100 / len(counted)
    tallest = max(bar["succeeded"] + bar["failed"] for bar in counted)

    def height(count: int) -> float:
        return max(100 * count / tallest, _LEAST_HEIGHT) if count else 0

    bars = [Bar(bar, at * width, height(bar["succeeded"]), height(bar["failed"])) for at, bar in enumerate(counted)]
    bars_between = next(count for count in _BARS_BETWEEN_TICKS if len(bars) <= count * _MOST_TICKS)
    step = bars_between * (high - low) // len(bars)
    ticks = [(bar.left, bar.counts["from"]) for bar in bars if bar.counts["from"] % step == 0]
    return Histogram(bars, width, tallest, 100 * (memory["limit"] - low) / (high - low), ticks)


def timeline(attempts: Sequence[Mapping[str, Any]]) -> Timeline | None:
    """None if no attempt has a time."""
    times = [[attempt[edge] for edge in ("started", "ended") if attempt[edge] is not None] for attempt in attempts]
    every = [time for own in times for time in own]
    if not every:
        return None
    start, length = min(every), (max(every) - min(every)) or 1
    spans = [
        (100 * (min(own) - start) / length, 100 * (max(own) - min(own)) / length) if own else None for own in times
    ]
    return Timeline(start, max(every), spans)
