"""Where each track has been detected: first, recently and last."""

from __future__ import annotations

import numpy as np

from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.numerics import compute_squared_norm
from edgeheads.temporal.track_state import HistoryState, TrackTable


def create_state(centers: np.ndarray, time: float) -> HistoryState:
    """Start the history of tracks that are first detected at the (N, 2) `centers`."""
    count = len(centers)
    return HistoryState(centers, centers, centers, centers, np.full(count, time), np.zeros(count, bool))


def update_state(tracks: TrackTable, time: float, config: TrackerConfig) -> HistoryState:
    """Record the detections at `time`. `tracks.box` must already include them."""
    state, center = tracks.history, tracks.box.center
    is_detected = tracks.observation.detection_score > 0
    # Two alternating checkpoints keep the origin between one and two intervals old, without a buffer of positions.
    is_checkpoint = is_detected & (time - state.checkpoint_time >= config.origin_interval_seconds)
    arrival_distance = config.arrival_distance_head_sizes * tracks.box.head_size[:, 0]
    return HistoryState(
        state.first_center,
        np.where(is_detected[:, None], center, state.last_center),
        np.where(is_checkpoint[:, None], state.checkpoint, state.origin),
        np.where(is_checkpoint[:, None], center, state.checkpoint),
        np.where(is_checkpoint, time, state.checkpoint_time),
        state.has_moved | (compute_squared_norm(center - state.first_center) > arrival_distance**2),
    )
