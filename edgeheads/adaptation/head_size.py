"""Head sizes of a fixed camera: their dependence on position, and the input size that suits them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgeheads.model.priors import round_up_to_stride
from edgeheads.structures.detections import Detections

_SCORE_EXPONENT = 3  # weights detections, so that confident ones dominate
_ITERATION_COUNT = 6
_INLIER_LOG_SIZE = 0.2  # the scale of the robust loss
_RIDGE_FRACTION = 1e-3  # of the total weight; flattens the fit where no head was seen
_MIN_LOG_SIZE_STD, _STD_PER_MEDIAN_RESIDUAL = 0.3, 3.0
_SMALL_HEAD_QUANTILE, _SMALL_HEAD_INPUT_PIXELS = 0.1, 26
_MIN_INPUT_SIZE = 256


def rescore_by_size(detections: Sequence[Detections], image_size: tuple[int, int]) -> list[Detections]:
    """Lower the score of each box whose size is unusual for its position, such as a torso or a hand.

    The log size is fitted as a quadratic in the position, which covers perspective and fisheye views. The tolerance
    grows with the residuals, so the scores of a view without such a relation hardly change.

    Args:
        detections: The detections of each frame of one camera.
        image_size: The width and height of the frames, in pixels.
    """
    boxes, weights = _concatenate_detections(detections)
    if not len(boxes):
        return list(detections)
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2 / image_size - 0.5).T
    features, log_sizes = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y]), _compute_log_sizes(boxes)
    residuals = log_sizes - _compute_weighted_quantile(log_sizes, weights, 0.5)
    for _ in range(_ITERATION_COUNT):  # iteratively reweighted least squares, with the Cauchy loss
        robust_weights = weights / (1 + (residuals / _INLIER_LOG_SIZE) ** 2)
        ridge = _RIDGE_FRACTION * robust_weights.sum() * np.diag([0, 1, 1, 1, 1, 1])
        weighted_features = features.T * robust_weights
        coefficients = np.linalg.solve(weighted_features @ features + ridge, weighted_features @ log_sizes)
        residuals = log_sizes - features @ coefficients
    std = max(_MIN_LOG_SIZE_STD, _STD_PER_MEDIAN_RESIDUAL * _compute_weighted_quantile(np.abs(residuals), weights, 0.5))
    factors = np.split(np.exp(-0.5 * (residuals / std) ** 2), np.cumsum([len(heads) for heads in detections])[:-1])
    return [Detections(heads.xyxy, heads.scores * factor) for heads, factor in zip(detections, factors, strict=True)]


def select_input_size(detections: Sequence[Detections], long_side: int, max_size: int) -> int:
    """Return the smallest input size, up to `max_size`, at which the smaller heads are still easy to detect.

    Args:
        detections: The detections of some frames. Without any, the result is `max_size`.
        long_side: The long side of those frames, in pixels.
        max_size: The input size of the initial model, in pixels.
    """
    boxes, weights = _concatenate_detections(detections)
    if not len(boxes):
        return max_size
    small_head_size = np.exp(_compute_weighted_quantile(_compute_log_sizes(boxes), weights, _SMALL_HEAD_QUANTILE))
    size = round_up_to_stride(int(long_side * _SMALL_HEAD_INPUT_PIXELS / small_head_size))
    return min(max_size, max(_MIN_INPUT_SIZE, size))


def _concatenate_detections(detections: Sequence[Detections]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the (N, 4) boxes of all frames, and their (N,) weights."""
    scores = np.concatenate([heads.scores for heads in detections], dtype=np.float64)
    return np.concatenate([heads.xyxy for heads in detections], dtype=np.float64), scores**_SCORE_EXPONENT


def _compute_log_sizes(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.log((boxes[:, 2:] - boxes[:, :2]).clip(1)).mean(1)


def _compute_weighted_quantile(values: NDArray[np.float64], weights: NDArray[np.float64], quantile: float) -> float:
    order = np.argsort(values)
    return float(values[order[np.searchsorted(weights[order].cumsum(), quantile * weights.sum())]])
