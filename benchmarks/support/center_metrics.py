"""AP for PAMELA-UANDES, whose boxes cover head and shoulders: a detection matches a box that contains its center."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from edgeheads import Detections
from support.mot_clips import GroundTruth
from support.proxy_metrics import compute_average_precision

CARRIAGE_BOTTOM_PIXELS = 56  # people inside the carriage are not labeled


def compute_center_ap(results: Sequence[Detections], ground_truth: Sequence[GroundTruth]) -> float:
    """Return the AP, given one entry of each argument per frame. Unmatched heads inside the carriage are ignored."""
    return compute_average_precision(_match_centers(*frame) for frame in zip(results, ground_truth, strict=True))


def _match_centers(heads: Detections, people: GroundTruth) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return one frame's input of `compute_average_precision`. The carriage is an ignored person."""
    centers, radii = ((people.bodies[:, 2:] + sign * people.bodies[:, :2]) / 2 for sign in (1, -1))
    offsets = np.abs(heads.centres[:, None] - centers) / radii
    costs = np.where(offsets.max(2) < 1, np.linalg.norm(offsets, axis=2), np.inf)
    carriage_costs = np.where((heads.centres[:, 1] <= CARRIAGE_BOTTOM_PIXELS) & np.isinf(costs).all(1), 0, np.inf)
    return heads.scores, np.column_stack([costs, carriage_costs]), np.append(people.is_ignored, True)
