"""Immutable copies of a counter's state, which other threads can read while the counter is updated."""

from __future__ import annotations

from dataclasses import dataclass

from edgeheads.counting.line import LineCounter
from edgeheads.counting.zone import Zone

Points = tuple[tuple[float, float], ...]
"""(x, y) fractions of the frame's width and height."""


@dataclass(frozen=True, slots=True)
class LineSnapshot:
    """The geometry and totals of a `LineCounter`."""

    name: str
    points: Points
    in_count: int
    out_count: int

    @classmethod
    def from_counter(cls, line: LineCounter) -> LineSnapshot:
        """Copy the current state of `line`."""
        return cls(line.name, _copy_points(line), line.in_count, line.out_count)


@dataclass(frozen=True, slots=True)
class ZoneSnapshot:
    """The geometry and statistics of a `Zone`.

    Attributes:
        count: The number of heads inside at the last update.
        longest_dwell: The longest current visit at the last update, in seconds, or 0.
        visits: The number of completed visits.
        mean_dwell: Their mean duration, in seconds.
    """

    name: str
    points: Points
    count: int
    longest_dwell: float
    visits: int
    mean_dwell: float

    @classmethod
    def from_counter(cls, zone: Zone) -> ZoneSnapshot:
        """Copy the current state of `zone`."""
        longest_dwell = max(zone.dwell.values(), default=0.0)
        return cls(zone.name, _copy_points(zone), zone.count, longest_dwell, zone.visits, zone.mean_dwell)


def _copy_points(counter: LineCounter | Zone) -> Points:
    return tuple((x, y) for x, y in counter.points.tolist())
