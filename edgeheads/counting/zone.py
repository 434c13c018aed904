"""Occupancy and dwell time of a polygonal zone."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeheads.counting.geometry import Polygon, parse_points
from edgeheads.structures.detections import Detections
from edgeheads.structures.frame import Frame

VISIT_TIMEOUT_SECONDS = 2.0
"""A visit ends when its track has been unreported, or outside the zone, for longer than this."""

# Right and bottom edges are exclusive. This limit keeps a center on the frame's border inside a zone that reaches it.
_MAX_COORDINATE = 1 - 1e-9


@dataclass(frozen=True, slots=True)
class ZoneVisit:
    """One completed visit to a zone.

    Attributes:
        track_id: The visitor's ID, as in `Detections.ids`.
        start_time: `Frame.time` of the first frame inside the zone, in seconds.
        duration: Seconds from the first to the last frame inside the zone.
    """

    track_id: int
    start_time: float
    duration: float


class Zone:
    """Counts the heads whose centers are inside a polygon, and times their visits. Use one instance per stream.

    Args:
        points: (N, 2) vertices, as (x, y) fractions of the frame's width and height.
        name: The label in outputs.

    Attributes:
        count: The number of heads inside at the last update, untracked ones included.
        dwell: Seconds since the start of the visit, by track ID, for the heads inside at the last update.
        visits: The number of completed visits.
        ended_visits: The visits that the last update completed, in order of their start.

    Raises:
        InputError: If a point is outside the frame, or the polygon has no area or intersects itself.
    """

    def __init__(self, points: ArrayLike, name: str = "zone") -> None:
        self.points = parse_points(points)
        self._polygon = Polygon(self.points)
        self.name = name
        self.count = 0
        self.dwell: dict[int, float] = {}
        self.visits = 0
        self.ended_visits: tuple[ZoneVisit, ...] = ()
        self._total_visit_seconds = 0.0
        self._active_visits: dict[int, tuple[float, float]] = {}  # track ID: first and last time inside
        self._previous_time = -math.inf

    def __repr__(self) -> str:
        return f"<Zone {self.name!r}: {self.count} inside>"

    @property
    def mean_dwell(self) -> float:
        """The mean duration of the completed visits in seconds, or 0 if there are none."""
        return self._total_visit_seconds / self.visits if self.visits else 0.0

    def contains(self, heads: Detections, shape: tuple[int, ...]) -> NDArray[np.bool_]:
        """Test which box centers are inside. A center on the common edge of two zones is in exactly one.

        Args:
            heads: N boxes, in pixels.
            shape: The shape of their image, starting with height and width.

        Returns:
            An (N,) mask.
        """
        return self._polygon.contains(np.minimum(heads.centres / (shape[1], shape[0]), _MAX_COORDINATE))

    def update(self, frame: Frame) -> int:
        """Update the attributes from the next frame. An outage, or a decrease of `frame.time`, ends every visit.

        Returns:
            `count`.
        """
        inside_ids = frame.heads.ids[self.contains(frame.heads, frame.image.shape)].tolist()
        track_ids = {track_id for track_id in inside_ids if track_id >= 0}
        self._end_visits(frame, track_ids)
        self.dwell = {}
        for track_id in track_ids:
            start_time = self._active_visits[track_id][0] if track_id in self._active_visits else frame.time
            self._active_visits[track_id] = (start_time, frame.time)
            self.dwell[track_id] = frame.time - start_time
        self.count, self._previous_time = len(inside_ids), frame.time
        return self.count

    def _end_visits(self, frame: Frame, track_ids: set[int]) -> None:
        is_discontinuous = bool(frame.gap) or frame.time < self._previous_time
        ended_visits = []
        for track_id, (start_time, last_time) in self._active_visits.items():
            # A track that is inside in consecutive frames was never absent, however low the frame rate.
            was_absent = last_time < self._previous_time or track_id not in track_ids
            if is_discontinuous or (was_absent and frame.time - last_time > VISIT_TIMEOUT_SECONDS):
                ended_visits.append(ZoneVisit(track_id, start_time, last_time - start_time))
        for visit in ended_visits:
            del self._active_visits[visit.track_id]
            self._total_visit_seconds += visit.duration
        self.visits += len(ended_visits)
        self.ended_visits = tuple(ended_visits)
