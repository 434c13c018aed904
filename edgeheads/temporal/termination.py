"""When a track ends. A track that is detected in the current frame never does."""

from __future__ import annotations

import numpy as np

from edgeheads.kernels.nearest_neighbors import find_nearest_neighbors
from edgeheads.temporal import track_scoring
from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.numerics import compute_squared_norm
from edgeheads.temporal.track_state import TrackTable


def find_live_tracks(tracks: TrackTable, frame_size: tuple[int, ...], config: TrackerConfig) -> np.ndarray:
    """Return an (N,) mask, false for tracks that left the frame, are lost, missed too long, or duplicate another."""
    is_detected = tracks.observation.detection_score > 0
    detected_count = np.count_nonzero(is_detected)
    if detected_count == len(tracks):
        return is_detected
    is_in_frame = ((tracks.box.center >= 0) & (tracks.box.center <= frame_size)).all(1)
    is_predictable = tracks.kalman.position_variance < config.max_position_std_head_sizes**2
    has_hits = track_scoring.compute_hit_ratio(tracks.score) > config.min_hit_fraction
    is_live = is_in_frame & (tracks.template.is_localized | is_predictable) & has_hits
    if detected_count:
        is_live &= ~_find_duplicates(tracks, is_detected, config)
    return is_detected | is_live


def _find_duplicates(tracks: TrackTable, is_detected: np.ndarray, config: TrackerConfig) -> np.ndarray:
    """Return an (N,) mask of the young tracks on a detected, higher-scoring one, whose detections they might take.

    An older track there is a person who is occluded.
    """
    center = tracks.box.center
    nearest = find_nearest_neighbors(center, center, 2)[:, 1]
    max_distances = config.duplicate_track_distance_head_sizes * tracks.box.head_size[nearest, 0]
    is_near = compute_squared_norm(center - center[nearest]) < max_distances**2
    max_age = config.duplicate_track_age_seconds
    weighted_scores = np.minimum(tracks.score.score_weight_sum, max_age) * tracks.score.mean_score
    is_lower = weighted_scores < config.duplicate_track_score_fraction * weighted_scores[nearest]
    return is_near & is_lower & is_detected[nearest] & (tracks.score.score_weight_sum < max_age)
