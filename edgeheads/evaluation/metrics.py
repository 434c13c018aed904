"""Average precision, F1 and count error."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edgeheads.evaluation.matching import match_detections
from edgeheads.utils.errors import InputError

if TYPE_CHECKING:
    from edgeheads.labels import Sample
    from edgeheads.structures.detections import Detections

# Computed exactly as in pycocotools, since the last bit decides borderline cases.
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_POINTS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class PrecisionRecallCurve:
    """(N,) precision and recall after each of N true positives, in order of descending score."""

    precision: NDArray[np.float64]
    recall: NDArray[np.float64]


@dataclass(frozen=True)
class Metrics:
    """The metrics of one dataset. The field names are the keys of `edgeheads eval --json`.

    AP uses every detection. The other metrics use those with a score of at least `conf`, matched at IoU 0.5.
    Ignored detections contribute to none. Without ground-truth heads, AP, recall and F1 are NaN.

    Attributes:
        images: The number of images.
        heads: The number of ground-truth heads.
        conf: The confidence threshold.
        ap50: Average precision at IoU 0.5.
        ap50_95: The mean average precision at IoU 0.5, 0.55, ... 0.95.
        precision: True positives over detections, or 0 without detections.
        recall: True positives over ground-truth heads.
        f1: The harmonic mean of precision and recall.
        count_error: The mean absolute difference between the detected and labeled count of an image.
        count_bias: The mean signed difference, positive for overcounting.
        false_per_image: The mean number of false positives in an image.
        curve: The precision-recall curve at IoU 0.5.
    """

    images: int
    heads: int
    conf: float
    ap50: float
    ap50_95: float
    precision: float
    recall: float
    f1: float
    count_error: float
    count_bias: float
    false_per_image: float
    curve: PrecisionRecallCurve = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, float | None]:
        """Return the scalar fields by name, with None in place of NaN, which JSON lacks."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.name != "curve"}
        return {name: None if math.isnan(value) else value for name, value in values.items()}


def score(samples: Sequence[Sample], detections: Sequence[Detections], conf: float) -> Metrics:
    """Compute the metrics of a dataset.

    Args:
        samples: The ground truth.
        detections: One `Detections` for each sample. AP is underestimated unless they include low scores, down to
            about 0.01.
        conf: The confidence threshold of every metric except AP.

    Raises:
        InputError: `samples` is empty, or its length differs from that of `detections`.
    """
    matches = match_detections(samples, detections, IOU_THRESHOLDS)
    labeled_counts = np.array([len(sample.boxes) for sample in samples])
    head_count = int(labeled_counts.sum())
    curves = [
        _compute_curve(is_true_positive[is_evaluated], head_count)
        for is_true_positive, is_evaluated in zip(matches.is_true_positive, matches.is_evaluated, strict=True)
    ]
    average_precisions = [_compute_average_precision(curve) if head_count else math.nan for curve in curves]

    is_reported = matches.is_evaluated[0] & (matches.scores >= np.float32(conf))
    detection_count = int(is_reported.sum())
    true_positive_count = int(matches.is_true_positive[0, is_reported].sum())
    count_errors = np.bincount(matches.image_indices[is_reported], minlength=len(samples)) - labeled_counts
    return Metrics(
        images=len(samples),
        heads=head_count,
        conf=float(conf),
        ap50=average_precisions[0],
        ap50_95=float(np.mean(average_precisions)),
        precision=true_positive_count / max(detection_count, 1),
        recall=true_positive_count / head_count if head_count else math.nan,
        f1=2 * true_positive_count / (detection_count + head_count) if head_count else math.nan,
        count_error=float(np.abs(count_errors).mean()),
        count_bias=float(count_errors.mean()),
        false_per_image=(detection_count - true_positive_count) / len(samples),
        curve=curves[0],
    )


def find_unbiased_confidence(datasets: Iterable[tuple[Sequence[Sample], Sequence[Detections]]]) -> float:
    """Find the confidence threshold at which the detected count equals the labeled count.

    Args:
        datasets: The samples and detections of each dataset. Its count is taken relative to its own number of heads,
            so all datasets have equal weight. One without heads is skipped.

    Returns:
        The midpoint between the lowest kept score and the next lower one. If even all detections are too few, the
        lowest score.

    Raises:
        InputError: No dataset has both heads and detections.
    """
    scores, weights = [], []
    for samples, detections in datasets:
        if head_count := sum(len(sample.boxes) for sample in samples):
            matches = match_detections(samples, detections, IOU_THRESHOLDS[:1])
            scores.append(matches.scores[matches.is_evaluated[0]])
            weights.append(np.full(len(scores[-1]), 1 / head_count))
    if not any(map(len, scores)):
        raise InputError("choosing a confidence threshold requires a dataset with labeled heads and detections")
    # A threshold cannot separate equal scores, of which INT8 models produce many.
    unique_scores, score_indices = np.unique(np.concatenate(scores), return_inverse=True)
    count_ratios = np.bincount(score_indices, np.concatenate(weights))[::-1].cumsum()[::-1] / len(scores)
    best_index = int(np.abs(count_ratios - 1).argmin())
    return (float(unique_scores[best_index]) + float(unique_scores[max(best_index - 1, 0)])) / 2


def _compute_curve(is_true_positive: NDArray[np.bool_], head_count: int) -> PrecisionRecallCurve:
    ranks = np.flatnonzero(is_true_positive) + 1
    true_positive_counts = np.arange(1.0, len(ranks) + 1)
    return PrecisionRecallCurve(true_positive_counts / ranks, true_positive_counts / max(head_count, 1))


def _compute_average_precision(curve: PrecisionRecallCurve) -> float:
    """Return the 101-point interpolated AP: the mean of the highest precision at each recall or above."""
    envelope = np.maximum.accumulate(np.append(curve.precision, 0)[::-1])[::-1]
    return float(envelope[np.searchsorted(curve.recall, RECALL_POINTS)].mean())
