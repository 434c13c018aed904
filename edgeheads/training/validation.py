"""Evaluating a trained model through the `Detector`, and choosing its confidence threshold."""

from __future__ import annotations

import logging
from pathlib import Path

from edgeheads.evaluation import Metrics, find_unbiased_confidence, score
from edgeheads.evaluation.evaluator import detect_samples
from edgeheads.labels import Sample
from edgeheads.pipeline.detector import Detector
from edgeheads.utils.progress import ProgressCallback

MIN_HEAD_COUNT = 100  # a threshold chosen on fewer heads would be noise

log = logging.getLogger(__name__)


def validate_model(
    detector: Detector,
    splits: dict[Path, list[Sample]],
    conf: float | None = None,
    on_progress: ProgressCallback | None = None,
) -> tuple[float, dict[Path, Metrics]]:
    """Evaluate `detector` on the validation splits.

    Args:
        detector: The trained model.
        splits: The validation samples, by dataset path.
        conf: A fixed confidence threshold. None chooses the one at which counts are unbiased, or keeps the detector's
            if there are no detections or fewer than `MIN_HEAD_COUNT` labeled heads.
        on_progress: Receives the progress of each split.

    Returns:
        The confidence threshold, and the metrics at it of each split that has heads.
    """
    results, head_count, detection_count = {}, 0, 0
    for path, split in splits.items():
        samples, detections = detect_samples(detector, split, log.warning, on_progress=on_progress)
        if split_head_count := sum(len(sample.boxes) for sample in samples):
            results[path] = samples, detections
            head_count += split_head_count
            detection_count += sum(map(len, detections))
    if conf is None:
        conf = detector.conf
        if head_count >= MIN_HEAD_COUNT and detection_count:
            conf = round(find_unbiased_confidence(list(results.values())), 3)
    return conf, {path: score(*result, conf) for path, result in results.items()}
