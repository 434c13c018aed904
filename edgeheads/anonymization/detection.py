"""Detection with several models, whose results are all blurred."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeheads.imaging import ImageArray
from edgeheads.pipeline.frame_processor import DetectorProtocol
from edgeheads.pipeline.options import compute_blur_conf
from edgeheads.structures.detections import Detections

_MIN_SCORE = 0.02  # below what the tracker accepts
_CANDIDATE_CONF_RATIO = 0.5


class EnsembleResult(NamedTuple):
    """The detections in one image."""

    primary: Detections
    """All detections of the first model, for tracking."""
    heads: Detections
    """Every model's detections that reach its blur threshold."""
    candidates: Detections
    """The first model's detections that narrowly miss the blur threshold, for review."""


def detect_heads(detectors: Sequence[DetectorProtocol], image: ImageArray, conf: float | None) -> EnsembleResult:
    """Run each detector on an (H, W, 3) BGR image. `conf` is the blur threshold, or None for half of each one's own."""
    thresholds = [compute_blur_conf(detector.conf) if conf is None else conf for detector in detectors]
    primary = detectors[0](image, conf=min(_MIN_SCORE, thresholds[0]))
    is_blurred = primary.scores >= thresholds[0]
    parts = [primary[is_blurred]]
    parts += [
        detector(image, conf=threshold) for detector, threshold in zip(detectors[1:], thresholds[1:], strict=True)
    ]
    heads = Detections(np.concatenate([part.xyxy for part in parts]), np.concatenate([part.scores for part in parts]))
    is_candidate = ~is_blurred & (primary.scores >= _CANDIDATE_CONF_RATIO * thresholds[0])
    return EnsembleResult(primary, heads, primary[is_candidate])
