"""The reported box of each track: its center follows the detections, and its size is their moving average."""

from __future__ import annotations

import numpy as np

from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.numerics import compute_ema_weights, compute_head_size
from edgeheads.temporal.track_state import BoxState, Candidates, Measurements


def create_state(detections: Candidates) -> BoxState:
    """Start each box at its detection."""
    return BoxState(detections.center, detections.size, detections.head_size, np.zeros(detections.center.shape))


def move_boxes(state: BoxState, centers: np.ndarray) -> BoxState:
    """Move the boxes to their (N, 2) `centers` in a new frame, before any detection corrects them."""
    return BoxState(centers, state.size, state.head_size, np.zeros(centers.shape))


def update_state(state: BoxState, measurements: Measurements, config: TrackerConfig) -> BoxState:
    """Move the matched boxes toward their detections, in proportion to the measurement weights."""
    rows, detections, weights, intervals = measurements
    correction = np.zeros(state.center.shape)
    correction[rows] = weights * (detections.center - state.center[rows])
    size, matched_size = state.size.copy(), state.size[rows]
    ema_weights = compute_ema_weights(intervals[rows], config.size_ema_seconds)[:, None]
    size[rows] = matched_size + weights * ema_weights * (detections.size - matched_size)
    return BoxState(state.center + correction, size, compute_head_size(size), correction)
