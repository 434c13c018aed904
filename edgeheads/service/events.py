"""The immutable events that a camera emits. All sinks receive the same instances."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from edgeheads.counting.snapshots import LineSnapshot, ZoneSnapshot
from edgeheads.structures.frame import Frame
from edgeheads.video import Status


@dataclass(frozen=True, slots=True)
class Counts:
    """The state of all of a camera's counters at one instant.

    Attributes:
        head_count: The number of heads in view, or None if it is unknown, as during an outage. Each zone's `count` and
            `longest_dwell` are then stale: they describe the last frame.
    """

    head_count: int | None
    lines: tuple[LineSnapshot, ...]
    zones: tuple[ZoneSnapshot, ...]


@dataclass(frozen=True, slots=True)
class Event:
    """The base class of all events.

    Attributes:
        camera: The camera's name.
        timestamp: UTC. For an event that a frame caused, the frame's timestamp.
    """

    camera: str
    timestamp: datetime


@dataclass(frozen=True, slots=True)
class FrameEvent(Event):
    """A frame was counted. `counts` include its crossings. Sinks must not modify `frame`."""

    frame: Frame
    counts: Counts


@dataclass(frozen=True, slots=True)
class CrossingEvent(Event):
    """A track crossed a line.

    Attributes:
        frame_index: `Frame.index` of the frame that completed the crossing.
        time: Its `Frame.time`, in seconds.
        line: The line's name and its totals after that frame.
    """

    frame_index: int
    time: float
    line: LineSnapshot
    direction: Literal["in", "out"]
    track_id: int


@dataclass(frozen=True, slots=True)
class ZoneVisitEvent(Event):
    """A visit to a zone ended.

    Attributes:
        zone: The zone's name and its statistics, which include this visit.
        start_time: `Frame.time` of the first frame inside the zone, in seconds.
        duration: Seconds from the first to the last frame inside the zone.
    """

    zone: ZoneSnapshot
    track_id: int
    start_time: float
    duration: float


@dataclass(frozen=True, slots=True)
class CountsEvent(Event):
    """The current counts: emitted periodically, and after crossings, a status change or a replacement of counters."""

    status: Status
    counts: Counts


@dataclass(frozen=True, slots=True)
class StatusEvent(Event):
    """The camera's status changed. `reason` gives the cause of "lost", and is otherwise empty."""

    status: Status
    reason: str
