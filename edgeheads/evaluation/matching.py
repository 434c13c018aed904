"""Greedy matching of detections to ground truth, which makes each a true positive, a false positive or ignored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edgeheads.ops.boxes import box_area, intersect_boxes
from edgeheads.utils.errors import InputError

if TYPE_CHECKING:
    from edgeheads.labels import Sample
    from edgeheads.structures.detections import Detections

Boxes = NDArray[np.float64]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Matches:
    """The N detections of a dataset in order of descending score, matched at T IoU thresholds.

    Attributes:
        scores: (N,) detection scores.
        image_indices: (N,) the index of each detection's sample.
        is_true_positive: (T, N).
        is_evaluated: (T, N), false for an ignored detection.
    """

    scores: NDArray[np.float32]
    image_indices: Indices
    is_true_positive: NDArray[np.bool_]
    is_evaluated: NDArray[np.bool_]


def match_detections(
    samples: Sequence[Sample], detections: Sequence[Detections], iou_thresholds: NDArray[np.float64]
) -> Matches:
    """Match detections to ground truth as COCO does.

    In order of descending score, each detection takes the unmatched ground-truth box with the highest IoU, if that
    reaches the threshold. An unmatched detection is ignored if the fraction of its area inside one ignore region
    reaches the threshold.

    Args:
        samples: The ground truth.
        detections: One `Detections` for each sample.
        iou_thresholds: (T,) values of at least 0.5.

    Raises:
        InputError: `samples` is empty, or its length differs from that of `detections`.
    """
    if not samples or len(samples) != len(detections):
        raise InputError(
            f"detections must have one entry for each of at least one sample, not {len(detections)} for {len(samples)}"
        )
    true_positives, ignored_fractions = [], []
    for sample, image_detections in zip(samples, detections, strict=True):
        boxes, ground_truth = image_detections.xyxy.astype(np.float64), sample.boxes.astype(np.float64)
        true_positives.append(_match_image(boxes, image_detections.scores, ground_truth, iou_thresholds))
        ignored_fractions.append(_compute_ignored_fractions(boxes, sample.ignored.astype(np.float64)))
    scores_by_image = [image_detections.scores for image_detections in detections]
    scores = np.concatenate(scores_by_image)
    image_indices = np.repeat(np.arange(len(samples)), list(map(len, scores_by_image)))
    order = np.argsort(-scores, kind="stable")
    is_true_positive = np.concatenate(true_positives, axis=1)[:, order]
    is_evaluated = is_true_positive | (np.concatenate(ignored_fractions)[order] < iou_thresholds[:, None])
    return Matches(scores[order], image_indices[order], is_true_positive, is_evaluated)


def _match_image(
    boxes: Boxes, scores: NDArray[np.float32], ground_truth: Boxes, iou_thresholds: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Return the (T, N) true-positive mask of one image's N detections."""
    is_true_positive = np.zeros((len(iou_thresholds), len(boxes)), bool)
    box_indices, truth_indices, intersections = _find_candidate_pairs(boxes, ground_truth)
    ious = intersections / (box_area(boxes)[box_indices] + box_area(ground_truth)[truth_indices] - intersections)
    # Among equal IoUs the later ground-truth box wins, as in pycocotools.
    order = np.lexsort((-truth_indices, -ious, box_indices, -scores[box_indices]))
    order = order[ious[order] >= iou_thresholds.min()]
    box_indices, truth_indices, ious = box_indices[order], truth_indices[order], ious[order]
    # Nearly all pairs have no box in common with another pair, and need no sequential matching.
    is_unique = (np.bincount(box_indices)[box_indices] == 1) & (np.bincount(truth_indices)[truth_indices] == 1)
    is_true_positive[:, box_indices[is_unique]] = ious[is_unique] >= iou_thresholds[:, None]
    ambiguous_pairs = list(
        zip(
            box_indices[~is_unique].tolist(), truth_indices[~is_unique].tolist(), ious[~is_unique].tolist(), strict=True
        )
    )
    for is_matched, threshold in zip(is_true_positive, iou_thresholds.tolist(), strict=True):
        matched_truths = set()
        for box_index, truth_index, iou in ambiguous_pairs:
            if iou >= threshold and truth_index not in matched_truths and not is_matched[box_index]:
                is_matched[box_index] = True
                matched_truths.add(truth_index)
    return is_true_positive


def _compute_ignored_fractions(boxes: Boxes, ignore_regions: Boxes) -> NDArray[np.float64]:
    """Return the largest fraction of each box inside one region. Values below 0.5 may be underestimated."""
    fractions = np.zeros(len(boxes))
    if len(ignore_regions):
        box_indices, _, intersections = _find_candidate_pairs(boxes, ignore_regions)
        np.maximum.at(fractions, box_indices, intersections / box_area(boxes)[box_indices])
    return fractions


def _find_candidate_pairs(boxes: Boxes, regions: Boxes) -> tuple[Indices, Indices, NDArray[np.float64]]:
    """Return the box indices, region indices and intersection areas of the pairs whose region contains the box center.

    These include every pair whose region covers at least half of the box. Sorting the centers finds them without
    the pairwise matrix.
    """
    centers_x = (boxes[:, 0] + boxes[:, 2]) / 2
    x_order = np.argsort(centers_x)
    starts = np.searchsorted(centers_x[x_order], regions[:, 0], "left")
    counts = np.maximum(np.searchsorted(centers_x[x_order], regions[:, 2], "right") - starts, 0)
    region_indices = np.repeat(np.arange(len(regions)), counts)
    box_indices = x_order[np.arange(len(region_indices)) + np.repeat(starts + counts - counts.cumsum(), counts)]
    centers_y = ((boxes[:, 1] + boxes[:, 3]) / 2)[box_indices]
    is_inside = (regions[region_indices, 1] <= centers_y) & (centers_y <= regions[region_indices, 3])
    box_indices, region_indices = box_indices[is_inside], region_indices[is_inside]
    intersections = box_area(intersect_boxes(boxes[box_indices], regions[region_indices]))
    has_area = intersections > 0
    return box_indices[has_area], region_indices[has_area], intersections[has_area]
