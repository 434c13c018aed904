"""When the detector last ran on each track, and what it reported.

A track is observed when the detector runs on its position. That gives a hit or a miss, which represents the time since
the track's previous observation. A track that is not observed gets neither, and so keeps its score.
"""

from __future__ import annotations

import numpy as np

from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.track_state import Measurements, ObservationState


def create_state(scores: np.ndarray, time: float) -> ObservationState:
    """Record the (N,) `scores` of the detections that start tracks at `time`."""
    return ObservationState(scores, np.zeros(len(scores)), np.full(len(scores), time))


def advance_state(state: ObservationState, dt: float) -> ObservationState:
    """Enter a frame `dt` seconds later, in which no track has a detection yet."""
    no_scores = np.zeros(len(state.detection_score))
    return ObservationState(no_scores, state.seconds_since_detection + dt, state.last_observation_time)


def find_unobserved_tracks(centers: np.ndarray, observed_regions: np.ndarray | None) -> np.ndarray | None:
    """Return an (N,) mask of the `centers` outside all the (R, 4) xyxy regions, or None for the whole frame."""
    if observed_regions is None:
        return None
    points = centers[:, None]
    return ~((observed_regions[:, :2] <= points) & (points <= observed_regions[:, 2:])).all(2).any(1)


def compute_intervals(
    state: ObservationState,
    time: float,
    is_unobserved: np.ndarray | None,
    matched_indices: np.ndarray,
    config: TrackerConfig,
) -> np.ndarray:
    """Return the (N,) seconds that a detector run at `time` represents for each track.

    The interval is 0 for an unobserved track, unless it was matched: a head can extend into an observed region.
    """
    intervals = np.maximum(time - state.last_observation_time, config.min_interval_seconds)
    intervals = np.minimum(intervals, config.max_observation_interval_seconds)
    if is_unobserved is not None:
        is_skipped = is_unobserved.copy()
        is_skipped[matched_indices] = False
        intervals[is_skipped] = 0
    return intervals


def update_state(state: ObservationState, measurements: Measurements, time: float) -> ObservationState:
    """Record the detector run at `time`."""
    detection_score, seconds_since_detection = (
        np.zeros(len(state.detection_score)),
        state.seconds_since_detection.copy(),
    )
    detection_score[measurements.track_indices] = measurements.detections.scores
    seconds_since_detection[measurements.track_indices] = 0
    last_observation_time = np.where(measurements.intervals, time, state.last_observation_time)
    return ObservationState(detection_score, seconds_since_detection, last_observation_time)
