"""Detection metrics that follow the COCO protocol, with no limit on the detections per image."""

from edgeheads.evaluation.metrics import Metrics, PrecisionRecallCurve, find_unbiased_confidence, score

__all__ = ["Metrics", "PrecisionRecallCurve", "find_unbiased_confidence", "score"]
