"""Geometry of (..., 4) xyxy boxes, in NumPy arrays or torch tensors.

Leading dimensions broadcast, so `box_iou(a[:, None], b)` is the pairwise matrix. `xp` is `numpy` or `torch`.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

_MIN_AREA = 1e-6  # square pixels; the lower bound of every denominator


def box_area(boxes: Any) -> Any:
    """Return the (...) areas. A box with a negative side, such as the intersection of disjoint boxes, has area 0."""
    return (boxes[..., 2] - boxes[..., 0]).clip(0) * (boxes[..., 3] - boxes[..., 1]).clip(0)


def intersect_boxes(first: Any, second: Any, xp: ModuleType = np) -> Any:
    """Return the (..., 4) intersection boxes. Disjoint boxes give a negative side."""
    return xp.concatenate(
        [xp.maximum(first[..., :2], second[..., :2]), xp.minimum(first[..., 2:], second[..., 2:])], -1
    )


def enclose_boxes(first: Any, second: Any, xp: ModuleType = np) -> Any:
    """Return the smallest (..., 4) boxes that contain both inputs."""
    return xp.concatenate(
        [xp.minimum(first[..., :2], second[..., :2]), xp.maximum(first[..., 2:], second[..., 2:])], -1
    )


def box_iou(first: Any, second: Any, xp: ModuleType = np) -> Any:
    """Return the (...) intersection over union, which is 0 for two boxes without area."""
    intersection, union = _compute_intersection_and_union(first, second, xp)
    return intersection / union


def generalized_box_iou(first: Any, second: Any, xp: ModuleType = np) -> Any:
    """Return the (...) generalized IoU of Rezatofighi et al. (2019), from -1 to 1."""
    intersection, union = _compute_intersection_and_union(first, second, xp)
    return intersection / union - 1 + union / box_area(enclose_boxes(first, second, xp)).clip(_MIN_AREA)


def xyxy_to_xywh(boxes: Any, xp: ModuleType = np) -> Any:
    """Convert to left, top, width and height."""
    return xp.concatenate([boxes[..., :2], boxes[..., 2:] - boxes[..., :2]], -1)


def xywh_to_xyxy(boxes: Any, xp: ModuleType = np) -> Any:
    """Convert from left, top, width and height."""
    return xp.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], -1)


def _compute_intersection_and_union(first: Any, second: Any, xp: ModuleType) -> tuple[Any, Any]:
    intersection = box_area(intersect_boxes(first, second, xp))
    return intersection, (box_area(first) + box_area(second) - intersection).clip(_MIN_AREA)
