"""The head size that a fixed camera shows at each position, learned from the people who walk through its view.

Log size is a quadratic function of position, which covers a tilted camera and a fisheye. It is fitted by Bayesian
linear regression, so its predictive variance is wide where nobody has walked, and wherever position says little about
size, as under a camera that moves or is at eye level. There the model has no effect.
"""

from __future__ import annotations

import math

import numpy as np

from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.numerics import compute_squared_norm, scale_odds
from edgeheads.temporal.track_state import BoxState, Candidates, TrackTable

_FEATURE_COUNT = 6
# Prior standard deviations of the coefficients of 1, x, y, x², y² and xy, for x and y from -1 to 1.
_COEFFICIENT_STDS = np.array([30.0, 0.3, 0.5, 0.2, 0.2, 0.1])
_PRIOR_SAMPLE_COUNT = 3.0  # the weight of `head_log_size_std` against the measured residuals
_EDGE_CLEARANCE = 0.55  # box sizes from the center
_REFIT_SAMPLE_COUNT = 0.25  # new evidence that triggers a fit


class HeadSizeModel:
    """Learns and predicts head sizes in frames of `frame_size`, as width and height in pixels."""

    def __init__(self, frame_size: tuple[int, ...], config: TrackerConfig) -> None:
        self._config, self._half_frame_size = config, np.array(frame_size) / 2
        self._prior_precision = np.diag((config.head_log_size_std / _COEFFICIENT_STDS) ** 2)
        # The weighted sum of outer products of (features, log size). Its first entry is the effective sample count.
        self._moments = np.zeros((_FEATURE_COUNT + 1,) * 2)
        self._unfitted_sample_count = 0.0
        self._fit: tuple[np.ndarray, np.ndarray, float] | None = None

    @property
    def is_fitted(self) -> bool:
        """Whether any confident track has walked."""
        return self._fit is not None

    def learn_from_tracks(self, tracks: TrackTable, scores: np.ndarray, intervals: np.ndarray) -> None:
        """Sample confident tracks by the distance that they walk, so that nothing stationary sets the size.

        Args:
            tracks: The tracks, after a detector run.
            scores: (N,) their scores before any rescoring.
            intervals: (N,) seconds that the run represents for each.
        """
        config, box, motion = self._config, tracks.box, tracks.motion
        is_confident = np.minimum(scores, tracks.observation.detection_score) >= config.size_sample_score
        is_sample = is_confident & self._find_untruncated_boxes(box.center, box.size)
        if not np.count_nonzero(is_sample):
            return
        head_sizes = box.head_size[is_sample, 0]
        distances = np.sqrt(compute_squared_norm(motion.smoothed_velocity)) * intervals * motion.motion_score
        weights = distances[is_sample] / (head_sizes * config.size_sample_distance_head_sizes)
        rows = np.column_stack([self._compute_features(box.center[is_sample]), np.log(head_sizes)])
        sample_count = float(weights.sum())
        self._moments *= math.exp(-sample_count / self._config.head_size_memory_samples)
        self._moments += (rows.T * weights) @ rows
        self._unfitted_sample_count += sample_count
        if self._unfitted_sample_count >= _REFIT_SAMPLE_COUNT:
            self._unfitted_sample_count = 0.0
            self._fit_coefficients()

    def rescore_candidates(self, candidates: Candidates) -> np.ndarray:
        """Return the (M,) detection scores, raised where the size fits. None is lowered, as tracks serve to blur."""
        return scale_odds(candidates.scores, np.exp(np.maximum(self._compute_log_odds(candidates), 0)))

    def rescore_tracks(self, tracks: TrackTable, scores: np.ndarray) -> np.ndarray:
        """Return the (N,) `scores`, raised or lowered by size as far as each track has moved.

        The model describes standing people. A seated head is farther from an overhead camera, and so smaller.
        """
        return scale_odds(scores, np.exp(self._compute_log_odds(tracks.box) * tracks.motion.motion_score))

    def _compute_log_odds(self, boxes: BoxState | Candidates) -> np.ndarray:
        """Return (N,) weighted log ratios of the likelihood of each size for a head, to that for anything else."""
        config, centers, head_sizes = self._config, boxes.center, boxes.head_size[:, 0]
        if self._fit is None or not len(centers):
            return np.zeros(len(centers))
        coefficients, covariance, residual_variance = self._fit
        features = self._compute_features(centers)
        squared_errors = (np.log(head_sizes) - features @ coefficients) ** 2
        variances = residual_variance * (1 + ((features @ covariance) * features).sum(1))
        clutter_variances = variances + config.clutter_log_size_std**2
        ratios = (np.log(clutter_variances / variances) + squared_errors * (1 / clutter_variances - 1 / variances)) / 2
        ratios = np.maximum(ratios, -config.max_size_penalty_cost)
        return config.size_evidence_weight * ratios * self._find_untruncated_boxes(centers, boxes.size)

    def _find_untruncated_boxes(self, centers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return an (N,) mask of the boxes that are clear of the frame's edge, which would truncate them."""
        return (np.abs(centers - self._half_frame_size) + _EDGE_CLEARANCE * sizes < self._half_frame_size).all(1)

    def _compute_features(self, centers: np.ndarray) -> np.ndarray:
        features = np.ones((len(centers), _FEATURE_COUNT))
        features[:, 1:3] = positions = centers / self._half_frame_size - 1
        features[:, 3:5] = positions * positions
        features[:, 5] = positions[:, 0] * positions[:, 1]
        return features

    def _fit_coefficients(self) -> None:
        moments = self._moments
        covariance = np.linalg.inv(moments[:-1, :-1] + self._prior_precision)
        coefficients = covariance @ moments[:-1, -1]
        squared_error_sum = moments[-1, -1] - coefficients @ moments[:-1, -1]
        prior_variance = self._config.head_log_size_std**2
        variance = (squared_error_sum + _PRIOR_SAMPLE_COUNT * prior_variance) / (moments[0, 0] + _PRIOR_SAMPLE_COUNT)
        # People differ, so no amount of evidence makes a size more certain than the prior does.
        self._fit = coefficients, covariance, max(variance, prior_variance)
