"""Directional counting of the tracks that cross a line segment."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from edgeheads.counting.geometry import parse_points
from edgeheads.structures.frame import Frame
from edgeheads.utils.errors import InputError

logger = logging.getLogger(__name__)

# A track changes sides once it is past the line by the larger of these margins, which exceed box jitter and body sway.
HYSTERESIS_FRAME_FRACTION = 0.01  # of the frame's long side
HYSTERESIS_HEAD_SIZES = 0.25

CROSSING_STATE_TIMEOUT_SECONDS = 5.0
"""A track that is unreported for longer than this loses its side. A low-confidence track can drift onto another person
and be reported again far away, which would count that person twice."""

_UNTRACKED_WARNING_FRAME_COUNT = 100  # frames that have heads but no track ID


class Crossing(NamedTuple):
    """One crossing: the track ID, the direction, and `Frame.time` in seconds of the frame that completed it."""

    id: int
    direction: Literal["in", "out"]
    time: float


@dataclass(slots=True)
class _TrackCrossingState:
    """The position of one track relative to the line."""

    signed_distance: float  # pixels from the line, positive on the "in" side
    segment_parameter: float  # of the projection onto the line: 0 at its start, 1 at its end
    last_seen_time: float
    side: int = 0  # sign of the last distance that exceeded the hysteresis margin; 0 if none has
    intersected_segment: bool = False  # whether the last sign change was between the endpoints

    def update_position(self, signed_distance: float, segment_parameter: float, time: float, margin: float) -> bool:
        """Move to a new position, and return whether that completes a crossing toward `side`."""
        if (signed_distance > 0) != (self.signed_distance > 0):
            step_fraction = self.signed_distance / (self.signed_distance - signed_distance)
            intersection = self.segment_parameter + step_fraction * (segment_parameter - self.segment_parameter)
            self.intersected_segment = 0 <= intersection <= 1
        self.signed_distance, self.segment_parameter, self.last_seen_time = signed_distance, segment_parameter, time
        if abs(signed_distance) <= margin:
            return False
        previous_side, self.side = self.side, 1 if signed_distance > 0 else -1
        return self.side == -previous_side and self.intersected_segment


class LineCounter:
    """Counts each crossing of a line segment by the center of a tracked head. Use one instance per stream.

    For a line drawn top to bottom, "in" is rightward; for one drawn left to right, it is upward. A crossing counts
    once the head is detected beyond the line, and never from a box that tracking alone has moved there.

    Args:
        start: One endpoint, as (x, y) fractions of the frame's width and height.
        end: The other endpoint.
        name: The label in outputs.

    Attributes:
        in_count: The total of "in" crossings.
        out_count: The total of "out" crossings.

    Raises:
        InputError: If an endpoint is outside the frame, or both are equal.
    """

    def __init__(self, start: Sequence[float], end: Sequence[float], name: str = "line") -> None:
        self.points = parse_points([start, end])
        if (self.points[0] == self.points[1]).all():
            raise InputError(f"start and end must be two different points, but both are {self.points[0].tolist()}")
        self.name = name
        self.in_count = 0
        self.out_count = 0
        self._track_states: dict[int, _TrackCrossingState] = {}
        self._frame_shape: tuple[int, ...] = ()
        self._previous_time = -math.inf
        self._untracked_frame_count = 0

    def __repr__(self) -> str:
        return f"<LineCounter {self.name!r}: {self.in_count} in, {self.out_count} out>"

    def update(self, frame: Frame) -> list[Crossing]:
        """Update the totals from the next frame.

        No crossing spans an outage, a change of resolution or a decrease of `frame.time`.

        Returns:
            The crossings that this frame completes.
        """
        self._expire_track_states(frame)
        crossings = self._find_crossings(frame)
        in_count = sum(crossing.direction == "in" for crossing in crossings)
        self.in_count += in_count
        self.out_count += len(crossings) - in_count
        self._warn_if_untracked(frame)
        return crossings

    def _expire_track_states(self, frame: Frame) -> None:
        frame_shape = frame.image.shape[:2]
        if frame.gap or frame_shape != self._frame_shape or frame.time < self._previous_time:
            self._track_states = {}
        # Measured from the previous frame, so that a low frame rate does not count as an absence.
        min_time = self._previous_time - CROSSING_STATE_TIMEOUT_SECONDS
        self._track_states = {
            track_id: state for track_id, state in self._track_states.items() if state.last_seen_time >= min_time
        }
        self._previous_time, self._frame_shape = frame.time, frame_shape

    def _find_crossings(self, frame: Frame) -> list[Crossing]:
        height, width = self._frame_shape
        (x0, y0), (x1, y1) = self.points.tolist()
        x0, y0, dx, dy = x0 * width, y0 * height, (x1 - x0) * width, (y1 - y0) * height
        length = math.hypot(dx, dy)
        min_margin = HYSTERESIS_FRAME_FRACTION * max(height, width)

        def project_point(x: float, y: float) -> tuple[float, float]:
            return ((x - x0) * dy - (y - y0) * dx) / length, ((x - x0) * dx + (y - y0) * dy) / length**2

        time, heads, crossings = frame.time, frame.heads, []
        rows = zip(heads.ids.tolist(), heads.xyxy.tolist(), heads.detected.tolist(), strict=True)
        for track_id, (left, top, right, bottom), is_detected in rows:
            if track_id < 0:
                continue
            state = self._track_states.get(track_id)
            if not is_detected and track_id not in heads.origins:
                # A predicted position is no evidence of a crossing: behind a wall, the person may have turned back.
                if state is not None:
                    state.last_seen_time = time
                continue
            center = (left + right) / 2, (top + bottom) / 2
            margin = max(min_margin, HYSTERESIS_HEAD_SIZES * (right - left + bottom - top) / 2)
            if state is None:  # a track may have crossed before it was confirmed
                origin = project_point(*heads.origins.get(track_id, center))
                state = self._track_states[track_id] = _TrackCrossingState(*origin, time)
                state.update_position(*origin, time, margin)
            if is_detected and state.update_position(*project_point(*center), time, margin):
                crossings.append(Crossing(track_id, "in" if state.side > 0 else "out", time))
        return crossings

    def _warn_if_untracked(self, frame: Frame) -> None:
        if self._track_states:
            self._untracked_frame_count = 0
        elif len(frame.heads):
            self._untracked_frame_count += 1
            if self._untracked_frame_count == _UNTRACKED_WARNING_FRAME_COUNT:
                logger.warning(
                    "line %r cannot count, because the detections have no ids: enable tracking with temporal=True",
                    self.name,
                )
