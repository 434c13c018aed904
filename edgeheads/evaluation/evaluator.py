"""Inference on labeled images, as input to the metrics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from edgeheads.utils.concurrency import get_default_worker_count, map_ordered
from edgeheads.utils.errors import InputError
from edgeheads.utils.progress import ProgressCallback, report_progress

if TYPE_CHECKING:
    from edgeheads.labels import Sample
    from edgeheads.pipeline.detector import Detector
    from edgeheads.structures.detections import Detections

EVALUATION_CONF = 0.01  # AP integrates the whole precision-recall curve, so it needs the low-confidence detections


def detect_samples(
    detector: Detector,
    samples: Sequence[Sample],
    on_skip: Callable[[str], None],
    workers: int | None = None,
    *,
    on_progress: ProgressCallback | None = None,
) -> tuple[list[Sample], list[Detections]]:
    """Run `detector` on each sample, with a threshold of at most `EVALUATION_CONF`.

    Args:
        detector: The detector to evaluate.
        samples: The labeled images.
        on_skip: Called with the error message of each image that cannot be decoded.
        workers: The number of images processed in parallel. None uses `get_default_worker_count`.
        on_progress: Called after each image.

    Returns:
        The samples that were decoded and their detections, in input order, as `score` takes them.
    """

    def detect_sample(sample: Sample) -> Detections | InputError:
        try:
            return detector(sample.path, conf=min(EVALUATION_CONF, detector.conf))
        except InputError as error:
            return error

    decoded_samples, detections = [], []
    results = map_ordered(detect_sample, samples, workers or get_default_worker_count())
    for sample, result in zip(samples, report_progress(results, len(samples), "Detecting", on_progress), strict=True):
        if isinstance(result, InputError):
            on_skip(str(result))
        else:
            decoded_samples.append(sample)
            detections.append(result)
    return decoded_samples, detections
