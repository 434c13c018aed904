"""Greedy association of tracks and detections, on a gated cost of position, size, appearance and detection score.

Costs are negative log-likelihoods. Each of the N tracks is compared with its K nearest detections only.
"""

from __future__ import annotations

import numpy as np

from edgeheads.kernels.nearest_neighbors import find_nearest_neighbors
from edgeheads.temporal import appearance
from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.numerics import compute_squared_norm
from edgeheads.temporal.track_state import Candidates, ScoreState, TrackTable


def associate_detections(
    tracks: TrackTable, candidates: Candidates, is_unobserved: np.ndarray | None, config: TrackerConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Match tracks and detections one to one.

    Args:
        tracks: The tracks, propagated to the current frame.
        candidates: The frame's detections.
        is_unobserved: (N,) mask of the tracks outside the observed regions, or None if the whole frame was observed.
        config: The costs and the gate.

    Returns:
        The (M,) indices of the matched tracks, and the (M,) indices of their candidates.
    """
    if not len(tracks) or not len(candidates.scores):
        return np.empty(0, int), np.empty(0, int)
    neighbors = find_nearest_neighbors(candidates.center, tracks.box.center, config.association_neighbor_count)
    costs = _compute_costs(tracks, candidates, neighbors, config)
    is_allowed = costs < config.max_association_cost
    if is_unobserved is not None:
        # The detector could not report these heads, so they would take the detection of any new head nearby. Only a
        # detection centered within the track's box can be the same head, cut by the edge of a region.
        offsets = np.abs(candidates.center[neighbors] - tracks.box.center[:, None])
        is_within_box = (offsets <= tracks.box.size[:, None] / 2).all(2)
        is_allowed &= is_within_box | ~(is_unobserved & tracks.template.is_localized)[:, None]
    rows, ranks = is_allowed.nonzero()
    order = (costs[rows, ranks] - _compute_log_priorities(tracks.score, config)[rows]).argsort(kind="stable")
    return _match_greedily(rows[order], neighbors[rows, ranks][order])


def rejoin_tracks(
    tracks: TrackTable, candidates: Candidates, is_lost: np.ndarray, is_new: np.ndarray, config: TrackerConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Match what `associate_detections` left, by position and size alone, so that a fragmented track keeps its ID.

    Association fails when a head turns, stops, passes under a lamp, or gets a box that includes the shoulders.

    Args:
        tracks: The tracks, propagated to the current frame.
        candidates: The frame's detections.
        is_lost: (N,) mask of the observed tracks without a match.
        is_new: (M,) mask of the candidates that would start a track.
        config: The gates.

    Returns:
        The indices of the matched tracks, and of their candidates.
    """
    is_recent = tracks.observation.seconds_since_detection <= config.rejoin_seconds
    rows = (is_lost & is_recent & (tracks.score.mean_score >= config.rejoin_score)).nonzero()[0]
    columns = is_new.nonzero()[0]
    if not len(rows) or not len(columns):
        return np.empty(0, int), np.empty(0, int)
    neighbors = columns[
        find_nearest_neighbors(candidates.center[columns], tracks.box.center[rows], config.association_neighbor_count)
    ]
    centers, head_sizes = candidates.center[neighbors], tracks.box.head_size[rows]
    squared_distances = np.minimum(
        compute_squared_norm(centers - tracks.box.center[rows, None]),
        compute_squared_norm(centers - tracks.history.last_center[rows, None]),
    )
    costs = squared_distances / (config.rejoin_distance_head_sizes * head_sizes) ** 2
    costs += (np.log(candidates.head_size[neighbors, 0] / head_sizes) / config.rejoin_log_size_ratio) ** 2
    indices, ranks = (costs < 1).nonzero()
    order = costs[indices, ranks].argsort(kind="stable")
    return _match_greedily(rows[indices][order], neighbors[indices, ranks][order])


def _compute_costs(
    tracks: TrackTable, candidates: Candidates, neighbors: np.ndarray, config: TrackerConfig
) -> np.ndarray:
    """Return the (N, K) cost of matching each track with the candidates at the (N, K) indices `neighbors`."""
    costs = _compute_position_costs(tracks, candidates.center[neighbors], config)
    log_size_ratios = np.log(candidates.head_size[neighbors, 0] / tracks.box.head_size)
    costs += _compute_negative_log_likelihood((log_size_ratios / config.association_log_size_std) ** 2, config)
    distances = appearance.compute_distances(candidates.descriptor[neighbors], tracks.appearance.descriptor[:, None])
    appearance_costs = np.minimum(distances / config.appearance_distance_scale, config.max_appearance_cost)
    costs += appearance_costs - config.detection_score_cost_weight * np.log(candidates.scores)[neighbors]
    return costs


def _compute_position_costs(tracks: TrackTable, centers: np.ndarray, config: TrackerConfig) -> np.ndarray:
    """Return the (N, K) cost of (N, K, 2) `centers`, under the better of the template and Kalman hypotheses."""
    position_std = config.association_position_std_head_sizes
    variance = (position_std * tracks.box.head_size) ** 2
    inflation = 1 + tracks.kalman.position_variance[:, None] / position_std**2
    kalman_errors = compute_squared_norm(centers - tracks.kalman.position[:, None]) / (variance * inflation)
    kalman_costs = _compute_negative_log_likelihood(kalman_errors, config) + np.log(inflation)
    template_errors = compute_squared_norm(centers - tracks.box.center[:, None]) / variance
    template_costs = _compute_negative_log_likelihood(template_errors, config)
    localized_costs = np.minimum(template_costs, kalman_costs + config.kalman_fallback_cost)
    return np.where(tracks.template.is_localized[:, None], localized_costs, kalman_costs)


def _compute_negative_log_likelihood(squared_errors: np.ndarray, config: TrackerConfig) -> np.ndarray:
    """Return the cost of errors, given their squares in standard deviations. The tails are heavier than a normal's."""
    degrees_of_freedom = config.association_degrees_of_freedom
    return degrees_of_freedom / 2 * np.log1p(squared_errors / degrees_of_freedom)


def _compute_log_priorities(score: ScoreState, config: TrackerConfig) -> np.ndarray:
    """Return (N,) log priorities. When tracks compete for a detection, the older and higher-scoring one is favored."""
    age = np.minimum(score.score_weight_sum + config.priority_age_offset_seconds, config.priority_max_age_seconds)
    return np.log(age) + config.priority_score_exponent * np.log(score.mean_score)


def _match_greedily(track_indices: np.ndarray, candidate_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Accept pairs in the given order. A minimum-cost assignment would split a good match to form two poor ones."""
    matches: dict[int, int] = {}
    matched_candidates = set()
    for track_index, candidate_index in zip(track_indices.tolist(), candidate_indices.tolist(), strict=True):
        if track_index not in matches and candidate_index not in matched_candidates:
            matches[track_index] = candidate_index
            matched_candidates.add(candidate_index)
    return np.array(list(matches), int), np.array(list(matches.values()), int)
