"""Array functions that the tracker's modules share."""

from __future__ import annotations

import math

import numpy as np


def compute_head_size(size: np.ndarray) -> np.ndarray:
    """Return the (N, 1) mean of each (N, 2) width and height: the unit of the tracker's distances."""
    return (size[:, :1] + size[:, 1:]) / 2


def compute_squared_norm(vectors: np.ndarray) -> np.ndarray:
    """Return the (...) squared lengths of (..., 2) vectors."""
    squares = vectors * vectors
    return squares[..., 0] + squares[..., 1]


def compute_ema_weight(dt: float, time_constant: float) -> float:
    """Return the weight of a sample that spans `dt` seconds, in an exponential moving average."""
    return -math.expm1(dt / -time_constant)


def compute_ema_weights(intervals: np.ndarray, time_constant: float) -> np.ndarray:
    """Apply `compute_ema_weight` to an array of intervals. An interval of 0 has weight 0."""
    return -np.expm1(intervals / -time_constant)


def match_intensities(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Give each of the (N, H, W) `source` images the mean and standard deviation of its `target`."""
    axes = (1, 2)
    gain = (target.std(axes, keepdims=True) + 1) / (source.std(axes, keepdims=True) + 1)
    return (source - source.mean(axes, keepdims=True)) * gain + target.mean(axes, keepdims=True)


def scale_odds(scores: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return the scores whose odds, score / (1 - score), are those of `scores` times `factors`."""
    scaled_scores = scores * factors
    return scaled_scores / (scaled_scores + (1 - scores))
