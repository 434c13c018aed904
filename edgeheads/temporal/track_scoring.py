"""Track scores, on the detector's own scale.

A track's score is its base score times its existence probability. The base score is the mean score of its detections.
The existence probability is mainly the hit ratio: the fraction of recent time with detections. So a transient false
positive stays low, and a missed head decays more slowly the longer it was tracked. A miss counts less while the
template still matches.
"""

from __future__ import annotations

import numpy as np

from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.numerics import compute_ema_weights
from edgeheads.temporal.track_state import ScoreState, TrackTable


def create_state(scores: np.ndarray, interval: float, is_first_observation: bool, config: TrackerConfig) -> ScoreState:
    """Initialize tracks from their first detections.

    Args:
        scores: (N,) detection scores.
        interval: Seconds since the previous detector run.
        is_first_observation: Whether this is the first detector run of a scene. No earlier frame then contradicts the
            detections, so their hit ratio starts at 1.
        config: The initial hit ratio of other tracks.
    """
    miss_seconds = 0.0 if is_first_observation else interval * (1 / config.initial_hit_fraction - 1)
    count = len(scores)
    return ScoreState(scores, scores, scores * interval, np.full(count, interval), np.full(count, miss_seconds))


def update_state(tracks: TrackTable, intervals: np.ndarray, config: TrackerConfig) -> ScoreState:
    """Add each track's hit or miss in `tracks.observation`, which represents (N,) `intervals` seconds.

    A track with an interval of 0 is unchanged.
    """
    state, detection_score = tracks.score, tracks.observation.detection_score
    is_hit, decay = detection_score > 0, np.exp(intervals / -config.score_memory_seconds)
    # Each score is weighted by itself, so that a period of partial occlusion barely lowers the mean.
    weight = intervals * detection_score
    score_weight_sum = state.score_weight_sum * decay + weight
    mean_score = state.mean_score + weight / score_weight_sum * (detection_score - state.mean_score)
    ema_weights = compute_ema_weights(intervals, config.recent_score_ema_seconds)
    recent_score = state.recent_score + ema_weights * (detection_score - state.recent_score)

    hit_seconds = state.hit_seconds * decay + intervals * is_hit
    miss_decay = np.minimum(compute_ema_weights(intervals, config.miss_decay_seconds), config.max_miss_decay_fraction)
    new_miss_seconds = np.where(tracks.template.is_localized, config.localized_miss_fraction * intervals, intervals)
    miss_seconds = np.where(is_hit, state.miss_seconds * (1 - miss_decay), state.miss_seconds + new_miss_seconds)
    return ScoreState(mean_score, recent_score, score_weight_sum, hit_seconds, miss_seconds)


def compute_measurement_weights(
    state: ScoreState, track_indices: np.ndarray, detection_scores: np.ndarray, config: TrackerConfig
) -> np.ndarray:
    """Return (M, 1) weights in (0, 1]. A score far below the track's mean suggests a partial view or another object."""
    ratios = np.minimum(detection_scores / state.mean_score[track_indices], 1)
    return ratios[:, None] ** config.measurement_weight_exponent


def compute_hit_ratio(state: ScoreState) -> np.ndarray:
    """Return the (N,) fraction of recent time with detections."""
    return state.hit_seconds / (state.hit_seconds + state.miss_seconds)


def compute_existence_probability(tracks: TrackTable) -> np.ndarray:
    """Return (N,) values from 0 to 1. It is lower for a track that is not localized, whose box may be off the head."""
    return compute_hit_ratio(tracks.score) / (1 + ~tracks.template.is_localized * tracks.kalman.position_variance)


def compute_base_score(state: ScoreState, config: TrackerConfig) -> np.ndarray:
    """Return the (N,) scores that the tracks would have at an existence probability of 1."""
    return state.mean_score + config.recent_score_fraction * (state.recent_score - state.mean_score)
