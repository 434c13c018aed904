"""Comparison of the detections of two backends or precisions."""

import numpy as np

BOX_TOLERANCE = 0.05  # of the expected box's width
SCORE_TOLERANCE = 0.01


def assert_detections_match(actual, expected, conf):
    """Assert a one-to-one match of all detections, and therefore equal counts.

    Only a detection within `SCORE_TOLERANCE` of `conf` may be unmatched, since its counterpart may be below `conf`.
    """
    box_errors = np.abs(expected.xyxy[:, None] - actual.xyxy).max(2)
    widths = expected.xyxy[:, 2] - expected.xyxy[:, 0]
    score_errors = np.abs(expected.scores[:, None] - actual.scores)
    is_match = (box_errors < BOX_TOLERANCE * widths[:, None]) & (score_errors < SCORE_TOLERANCE)
    assert is_match.any(), f"no detection matches: {len(actual)} actual and {len(expected)} expected"
    for name, detections, match_counts in (
        ("expected", expected, is_match.sum(1)),
        ("actual", actual, is_match.sum(0)),
    ):
        is_valid = (match_counts == 1) | ((match_counts == 0) & (detections.scores < conf + SCORE_TOLERANCE))
        assert is_valid.all(), f"{name} boxes {detections.xyxy[~is_valid]} have {match_counts[~is_valid]} matches"
