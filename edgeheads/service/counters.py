"""A camera's lines and zones, and the events that they produce from a frame."""

from __future__ import annotations

import logging

from edgeheads.counting import LineCounter, Zone
from edgeheads.counting.snapshots import LineSnapshot, ZoneSnapshot
from edgeheads.service.config import CameraConfig, LineConfig, ZoneConfig
from edgeheads.service.events import Counts, CrossingEvent, Event, FrameEvent, ZoneVisitEvent
from edgeheads.service.sinks.totals import TotalsStore
from edgeheads.structures.frame import Frame

log = logging.getLogger(__name__)


class CounterSet:
    """The counters of one camera. It is not thread-safe.

    Args:
        config: The camera's name, lines and zones.
        totals_store: The saved totals from which lines resume. With None, they start from zero.
    """

    def __init__(self, config: CameraConfig, totals_store: TotalsStore | None) -> None:
        self.lines: list[LineCounter] = []
        self.zones: list[Zone] = []
        self._camera = config.name
        self._totals_store = totals_store
        # Includes removed lines: one that is added again resumes from here, since its last save may still be pending.
        self._lines_by_name: dict[str, LineCounter] = {}
        self.configure(config)

    def configure(self, config: CameraConfig) -> None:
        """Adopt the lines and zones of `config`.

        A counter with the same name and points keeps all of its state. A line with a known name keeps its totals.
        """
        self.lines = [self._resolve_line(line) for line in config.lines]
        self.zones = [self._resolve_zone(zone) for zone in config.zones]
        self._lines_by_name.update((line.name, line) for line in self.lines)

    def get_counts(self, head_count: int | None) -> Counts:
        """Return an immutable copy of every counter's state."""
        lines, zones = map(LineSnapshot.from_counter, self.lines), map(ZoneSnapshot.from_counter, self.zones)
        return Counts(head_count, tuple(lines), tuple(zones))

    def update(self, frame: Frame) -> tuple[FrameEvent, list[Event]]:
        """Count `frame`.

        Returns:
            The frame's event, and an event for each crossing and each zone visit that it completed.
        """
        crossings_by_line = [line.update(frame) for line in self.lines]
        for zone in self.zones:
            zone.update(frame)
        counts = self.get_counts(len(frame.heads))
        events: list[Event] = [
            CrossingEvent(self._camera, frame.timestamp, frame.index, frame.time, line, crossing.direction, crossing.id)
            for line, crossings in zip(counts.lines, crossings_by_line, strict=True)
            for crossing in crossings
        ]
        events += [
            ZoneVisitEvent(self._camera, frame.timestamp, snapshot, visit.track_id, visit.start_time, visit.duration)
            for snapshot, zone in zip(counts.zones, self.zones, strict=True)
            for visit in zone.ended_visits
        ]
        return FrameEvent(self._camera, frame.timestamp, frame, counts), events

    def _resolve_line(self, config: LineConfig) -> LineCounter:
        previous = self._lines_by_name.get(config.name)
        if previous and previous in self.lines and _has_same_points(previous, config):
            return previous
        line = LineCounter(config.points[0], config.points[1], config.name)
        if previous:
            line.in_count, line.out_count = previous.in_count, previous.out_count
        elif (store := self._totals_store) and (saved := store.load(self._camera).get(line.name)):
            line.in_count, line.out_count = saved
            log.info("%s: %s resumes at %d in, %d out (%s)", self._camera, line.name, *saved, store.path)
        return line

    def _resolve_zone(self, config: ZoneConfig) -> Zone:
        unchanged = (zone for zone in self.zones if zone.name == config.name and _has_same_points(zone, config))
        return next(unchanged, None) or Zone(config.points, config.name)


def _has_same_points(counter: LineCounter | Zone, config: LineConfig | ZoneConfig) -> bool:
    return list(map(tuple, counter.points.tolist())) == config.points
