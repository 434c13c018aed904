"""Anchor clustering by IoU k-means, in C++ with the GIL released."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeheads import _native
from edgeheads.utils.errors import InputError


def kmeans_anchors(wh: ArrayLike, k: int = 9, seed: int = 0) -> NDArray[np.float32]:
    """Cluster box sizes into anchors by k-means with the distance 1 - IoU.

    Args:
        wh: (N, 2) box widths and heights.
        k: The number of anchors.
        seed: Seeds the k-means++ initializations. A seed gives the same anchors on every platform.

    Returns:
        (k, 2) widths and heights in the unit of `wh`, by ascending area. Each is the mean of a non-empty cluster.

    Raises:
        InputError: The shape is wrong, a side is not positive and finite, or there are fewer than `k` distinct sizes.
    """
    if not 1 <= k < 2**32:
        raise InputError(f"k must be from 1 to the number of boxes, got {k}")
    try:
        return _native.kmeans_anchors(np.asarray(wh, np.float32), k, int(seed) % 2**64).astype(np.float32)
    except ValueError as error:
        raise InputError(str(error)) from None


def compute_mean_iou(wh: ArrayLike, anchors: ArrayLike) -> float:
    """Return the mean IoU of (N, 2) box sizes with their best match among (k, 2) anchors, with centers aligned."""
    width, height = np.asarray(wh, np.float64).T
    area, best_iou = width * height, np.zeros(len(width))
    for anchor_width, anchor_height in np.asarray(anchors, np.float64):
        intersection = np.minimum(width, anchor_width) * np.minimum(height, anchor_height)
        np.maximum(best_iou, intersection / (area + anchor_width * anchor_height - intersection), out=best_iou)
    return float(best_iou.mean())
