"""Metrics for head boxes on video that is labeled with body boxes only.

A head matches a person when its center is near the top center of the body box, and its shape is plausible for that
body. The rule is coarse in position, so "proxy AP" is not a head-box AP.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import motmetrics
import numpy as np
from scipy.optimize import linear_sum_assignment

from edgeheads import Detections
from support.mot_clips import GroundTruth

# In body heights.
_HEAD_CENTER_BELOW_TOP = 0.08
_MAX_DX, _MAX_DY = 0.15, 0.12
_MIN_HEAD_HEIGHT, _MAX_HEAD_HEIGHT = 0.06, 0.4

_MIN_ASPECT_RATIO, _MAX_ASPECT_RATIO = 0.4, 1.6  # head width / height
_NO_MATCH_COST = 1e3  # replaces infinity, which the assignment solver rejects


class TrackingMetrics(NamedTuple):
    """Detection F1, IDF1 (Ristani et al., 2016) and identity switches (CLEAR MOT)."""

    f1: float
    idf1: float
    switch_count: int


def compute_match_costs(heads: np.ndarray, bodies: np.ndarray) -> np.ndarray:
    """Compare (N, 4) xyxy `heads` with (P, 4) xyxy `bodies`.

    Returns:
        (N, P) distances from each head to each body's expected head, in body heights. Infinity means no match.
    """
    heads = heads.astype(float)
    x, y = ((heads[:, :2] + heads[:, 2:]) / 2).T[:, :, None]
    width, height = (heads[:, 2:] - heads[:, :2]).T[:, :, None]
    left, top, right, bottom = bodies.T
    body_height = bottom - top
    dx, dy = (x - (left + right) / 2) / body_height, (y - top) / body_height - _HEAD_CENTER_BELOW_TOP
    is_near = (np.abs(dx) < _MAX_DX) & (np.abs(dy) < _MAX_DY)
    has_head_height = (height > _MIN_HEAD_HEIGHT * body_height) & (height < _MAX_HEAD_HEIGHT * body_height)
    has_head_shape = (width > _MIN_ASPECT_RATIO * height) & (width < _MAX_ASPECT_RATIO * height)
    return np.where(is_near & has_head_height & has_head_shape, np.hypot(dx, dy), np.inf)


def compute_proxy_ap(results: Sequence[Detections], ground_truth: Sequence[GroundTruth]) -> float:
    """Return the average precision of heads against bodies, given one entry of each argument per frame."""
    return compute_average_precision(
        (heads.scores, compute_match_costs(heads.xyxy, people.bodies), people.is_ignored)
        for heads, people in zip(results, ground_truth, strict=True)
    )


def compute_average_precision(frames: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> float:
    """Return the area under the interpolated precision-recall curve.

    In descending score order, each head matches the nearest unmatched person. Any other head is a false positive,
    unless it matches an ignored person.

    Args:
        frames: The (N,) head scores, (N, P) match costs and (P,) mask of ignored people of each frame.
    """
    scores, is_true_positive, person_count = [], [], 0
    for head_scores, costs, is_ignored in frames:
        is_available = ~is_ignored
        person_count += int(is_available.sum())
        for index in np.argsort(-head_scores, kind="stable"):
            is_match = np.isfinite(costs[index])
            has_match = (is_match & is_available).any()
            if has_match:
                is_available[np.where(is_available, costs[index], np.inf).argmin()] = False
            if has_match or not (is_match & is_ignored).any():
                scores.append(head_scores[index])
                is_true_positive.append(has_match)
    if not scores or not person_count:
        return 0.0
    true_positive_counts = np.cumsum(np.array(is_true_positive)[np.argsort(-np.array(scores), kind="stable")])
    precision = true_positive_counts / np.arange(1, len(scores) + 1)
    interpolated_precision = np.maximum.accumulate(precision[::-1])[::-1]
    return float(np.sum(np.diff(true_positive_counts, prepend=0) / person_count * interpolated_precision))


def compute_tracking_metrics(results: Sequence[Detections], ground_truth: Sequence[GroundTruth]) -> TrackingMetrics:
    """Score tracks with py-motmetrics, given one entry of each argument per frame.

    Each untracked head counts as a track of its own, so only F1 is meaningful for a detector alone.
    """
    accumulator, next_untracked_id = motmetrics.MOTAccumulator(auto_id=True), -1
    for heads, people in zip(results, ground_truth, strict=True):
        track_ids = np.where(heads.ids < 0, next_untracked_id - np.arange(len(heads)), heads.ids)
        next_untracked_id -= len(heads)
        costs = compute_match_costs(heads.xyxy, people.bodies)
        is_scored = ~_find_ignored_heads(costs, people.is_ignored)
        costs = costs[is_scored][:, ~people.is_ignored].T
        accumulator.update(
            people.ids[~people.is_ignored], track_ids[is_scored], np.where(np.isinf(costs), np.nan, costs)
        )
    names = ["num_detections", "num_objects", "num_predictions", "num_switches"]
    if any((heads.ids >= 0).any() for heads in results):  # IDF1 is too slow with one track per detection
        names.append("idf1")
    summary = motmetrics.metrics.create().compute(accumulator, metrics=names, return_dataframe=False)
    f1 = 2 * summary["num_detections"] / (summary["num_objects"] + summary["num_predictions"])
    return TrackingMetrics(float(f1), float(summary.get("idf1", 0)), int(summary["num_switches"]))


def _find_ignored_heads(costs: np.ndarray, is_ignored_person: np.ndarray) -> np.ndarray:
    """Return an (N,) mask of the heads that match an ignored person and are not assigned to any other person."""
    is_ignored_head = np.isfinite(costs[:, is_ignored_person]).any(1)
    costs = costs[:, ~is_ignored_person]
    rows, columns = linear_sum_assignment(np.minimum(costs, _NO_MATCH_COST))
    is_ignored_head[rows[np.isfinite(costs[rows, columns])]] = False
    return is_ignored_head
