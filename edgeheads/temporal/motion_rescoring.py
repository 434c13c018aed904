"""Rescoring by motion: clutter does not walk, and a box that moves with a nearby higher-scoring head is a body part.

Both cues scale the odds of a track's score, and only after the flow has measured motion: a stationary track keeps its
score.
"""

from __future__ import annotations

import math

import numpy as np

from edgeheads.kernels.nearest_neighbors import find_nearest_neighbors
from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.numerics import compute_ema_weight, compute_ema_weights, compute_squared_norm, scale_odds
from edgeheads.temporal.track_state import MotionState, TrackTable


def create_state(count: int) -> MotionState:
    """Return the state of `count` tracks that have not moved."""
    return MotionState(np.zeros((count, 2)), np.zeros(count), np.zeros(count), np.zeros(count))


def update_motion_scores(
    tracks: TrackTable, displacement: np.ndarray, dt: float, residual_speed: float, config: TrackerConfig
) -> MotionState:
    """Add one frame's motion of the localized tracks.

    Args:
        tracks: The tracks, after template tracking.
        displacement: (N, 2) pixels moved relative to the background.
        dt: Seconds since the previous frame.
        residual_speed: Residual background motion, in pixels per second.
        config: The speed thresholds and time constants.
    """
    state = tracks.motion
    ema_weights = compute_ema_weight(dt, config.velocity_ema_seconds) * tracks.template.is_localized[:, None]
    velocity = state.smoothed_velocity + ema_weights * (displacement / dt - state.smoothed_velocity)
    walking_speed = config.walking_speed_head_sizes_per_second * tracks.box.head_size[:, 0]
    squared_threshold = walking_speed**2 + (config.residual_motion_factor * residual_speed) ** 2
    current_score = 1 - 1 / (1 + (compute_squared_norm(velocity) / squared_threshold) ** 2)
    motion_score = np.maximum(state.motion_score * math.exp(-dt / config.motion_score_decay_seconds), current_score)
    return MotionState(velocity, motion_score, state.body_part_score, state.motion_weight)


def update_motion_weights(
    tracks: TrackTable, scores: np.ndarray, intervals: np.ndarray, config: TrackerConfig
) -> MotionState:
    """Compare each track with its neighbors, after a detector run.

    Args:
        tracks: At least one track.
        scores: (N,) track scores before rescoring.
        intervals: (N,) seconds that the detector run represents for each track.
        config: The body geometry and the crowd parameters.
    """
    state, center = tracks.motion, tracks.box.center
    neighbors = find_nearest_neighbors(center, center, config.motion_neighbor_count)
    offsets, neighbor_scores = center[:, None] - center[neighbors], scores[neighbors]

    is_on_body = _find_tracks_on_bodies(tracks, neighbors, offsets, config)
    score_gap = (is_on_body * (1 - scores[:, None] / neighbor_scores)).max(1)
    current_score = np.minimum(score_gap / config.body_part_gap_fraction, 1)
    # A young track has few samples, so it uses their cumulative mean while that adapts faster.
    rates = np.maximum(
        compute_ema_weights(intervals, config.body_part_ema_seconds), intervals / (intervals + tracks.score.hit_seconds)
    )
    body_part_score = state.body_part_score + rates * (current_score - state.body_part_score)

    is_near = compute_squared_norm(offsets) < (config.crowd_radius_head_sizes * tracks.box.head_size) ** 2
    crowd_density = (neighbor_scores**2 * is_near).sum(1) - scores**2  # a track is its own nearest neighbor
    crowd_attenuation = 1 + (crowd_density / config.crowd_density_heads) ** 2
    motion_weight = (1 - config.body_part_weight * body_part_score) / crowd_attenuation
    return MotionState(state.smoothed_velocity, state.motion_score, body_part_score, motion_weight)


def rescore_tracks(state: MotionState, scores: np.ndarray, config: TrackerConfig) -> np.ndarray:
    """Multiply the odds of the (N,) `scores` by `motion_odds_ratio ** (motion_score * motion_weight)`."""
    return scale_odds(scores, config.motion_odds_ratio ** (state.motion_score * state.motion_weight))


def _find_tracks_on_bodies(
    tracks: TrackTable, neighbors: np.ndarray, offsets: np.ndarray, config: TrackerConfig
) -> np.ndarray:
    """Return an (N, K) mask: whether a track, at `offsets` from a neighbor, is on its body and moves with it."""
    velocity, neighbor_size = tracks.motion.smoothed_velocity, tracks.box.head_size[neighbors, 0]
    absolute_tolerance = config.body_velocity_tolerance_head_sizes_per_second * neighbor_size
    squared_relative_tolerance = config.body_velocity_tolerance_fraction**2 * compute_squared_norm(velocity)[neighbors]
    squared_difference = compute_squared_norm(velocity[:, None] - velocity[neighbors])
    dx, dy = np.abs(offsets[..., 0]) / neighbor_size, offsets[..., 1] / neighbor_size
    is_below = (dx < config.body_half_width_head_sizes) & (dy > 0) & (dy < config.body_bottom_head_sizes)
    is_beside = dx * dx + dy * dy < config.body_radius_head_sizes**2
    return (squared_difference < absolute_tolerance**2 + squared_relative_tolerance) & (is_below | is_beside)
