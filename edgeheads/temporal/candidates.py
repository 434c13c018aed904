"""Filtering of a frame's detections before association."""

from __future__ import annotations

import numpy as np

from edgeheads.kernels.nearest_neighbors import find_nearest_neighbors
from edgeheads.ops.boxes import box_area, intersect_boxes
from edgeheads.structures.detections import Detections
from edgeheads.temporal.appearance import extract_descriptors, get_descriptor_length
from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.numerics import compute_head_size
from edgeheads.temporal.track_state import Candidates


def create_empty_candidates(config: TrackerConfig) -> Candidates:
    """Return zero candidates, with the shapes and types of any others."""
    descriptors = np.empty((0, get_descriptor_length(config)), np.float32)
    return Candidates(np.empty((0, 2)), np.empty((0, 2)), np.empty((0, 1)), np.empty(0), descriptors)


def extract_candidates(image: np.ndarray, detections: Detections, config: TrackerConfig) -> Candidates:
    """Clip `detections` to `image`, drop empty, low-score and nested duplicate boxes, and describe the others."""
    xyxy = np.minimum(np.maximum(detections.xyxy, 0, dtype=float), image.shape[1::-1] * 2)
    is_valid = (xyxy[:, 2] > xyxy[:, 0]) & (xyxy[:, 3] > xyxy[:, 1]) & (detections.scores >= config.min_detection_score)
    xyxy, scores = xyxy[is_valid], detections.scores[is_valid].astype(float)
    center, size = (xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]
    if len(scores) > 1 and scores.min() < config.duplicate_score_fraction * scores.max():
        is_distinct = ~_find_nested_duplicates(xyxy, center, size[:, 0] * size[:, 1], scores, config)
        center, size, scores = center[is_distinct], size[is_distinct], scores[is_distinct]
    head_size = compute_head_size(size)
    return Candidates(center, size, head_size, scores, extract_descriptors(image, center, head_size, config))


def _find_nested_duplicates(
    xyxy: np.ndarray, centers: np.ndarray, areas: np.ndarray, scores: np.ndarray, config: TrackerConfig
) -> np.ndarray:
    """Return an (N,) mask of the boxes nested with a higher-scoring one. They survive NMS at a low score threshold."""
    neighbors = find_nearest_neighbors(centers, centers, config.duplicate_neighbor_count)
    intersections = box_area(intersect_boxes(xyxy[neighbors], xyxy[:, None]))
    is_nested = intersections > config.duplicate_overlap_fraction * np.minimum(areas[neighbors], areas[:, None])
    return (is_nested & (scores[:, None] < config.duplicate_score_fraction * scores[neighbors])).any(1)
