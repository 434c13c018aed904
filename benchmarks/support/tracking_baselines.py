"""The baselines of the tracker, which run on the same detections: ByteTrack, and score smoothing on IoU tracks."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from trackers import ByteTrackTracker

from edgeheads import Detections
from edgeheads.ops.boxes import box_iou

BYTETRACK_SEARCH_SPACE = {
    "box_scale": (2.0, 1.0, 1.5, 3.0, 4.0),
    "track_activation_threshold": (0.7, 0.4, 0.5, 0.6, 0.8, 0.9),
    "high_conf_det_threshold": (0.4, 0.2, 0.3, 0.5, 0.6),
    "min_score": (0.1, 0.03, 0.2),
    "minimum_iou_threshold": (0.1, 0.02, 0.2, 0.3),
    "lost_track_buffer": (60, 30, 90),
    "minimum_consecutive_frames": (2, 1, 3),
}
"""The arguments of `run_bytetrack` and their candidate values, which are searched by coordinate ascent."""
BYTETRACK_INITIAL_SETTINGS = {name: values[0] for name, values in BYTETRACK_SEARCH_SPACE.items()}

_SMOOTHING_BOX_SCALE = 2
_SMOOTHING_MIN_IOU = 0.1
_SMOOTHING_INITIAL_SCORE_FRACTION = 0.5
_SMOOTHING_MIN_SCORE = 0.005


def filter_by_score(results: Sequence[Detections], min_score: float) -> list[Detections]:
    """Keep each frame's detections with at least `min_score`."""
    return [heads[heads.scores >= min_score] for heads in results]


def scale_boxes(xyxy: np.ndarray, factor: float) -> np.ndarray:
    """Scale (N, 4) boxes about their centers."""
    margin = (xyxy[:, 2:] - xyxy[:, :2]) * (factor - 1) / 2
    return xyxy + np.concatenate([-margin, margin], axis=1)


def run_bytetrack(
    detections: Sequence[Detections], fps: float, box_scale: float, min_score: float, **settings: float
) -> list[Detections]:
    """Return the boxes to which ByteTrack assigns an ID, for each frame.

    Args:
        detections: The detector's output for each frame.
        fps: The frame rate.
        box_scale: ByteTrack receives boxes enlarged by this factor, because small heads soon stop overlapping.
        min_score: The lowest score that it receives.
        settings: Arguments of `ByteTrackTracker`.
    """
    tracker, results = ByteTrackTracker(frame_rate=fps, **settings), []
    for heads in filter_by_score(detections, min_score):
        tracked = tracker.update(Detections(scale_boxes(heads.xyxy, box_scale), heads.scores).to_supervision())
        has_id = tracked.tracker_id >= 0
        scores = tracked.confidence[has_id] if has_id.any() else ()
        results.append(Detections(scale_boxes(tracked.xyxy[has_id], 1 / box_scale), scores, tracked.tracker_id[has_id]))
    return results


def smooth_scores(detections: Sequence[Detections], fps: float, time_constant: float) -> list[Detections]:
    """Smooth scores exponentially along tracks linked by the IoU of enlarged boxes. A missed box stays and decays."""
    decay, boxes, scores, results = math.exp(-1 / (fps * time_constant)), np.empty((0, 4)), np.empty(0), []
    for heads in detections:
        iou = box_iou(scale_boxes(boxes, _SMOOTHING_BOX_SCALE)[:, None], scale_boxes(heads.xyxy, _SMOOTHING_BOX_SCALE))
        is_linkable = iou > _SMOOTHING_MIN_IOU
        rows, columns = linear_sum_assignment(iou * is_linkable * np.outer(scores, heads.scores), maximize=True)
        is_linked = is_linkable[rows, columns]
        rows, columns = rows[is_linked], columns[is_linked]
        scores = scores * decay
        scores[rows] += (1 - decay) * heads.scores[columns]
        boxes[rows] = heads.xyxy[columns]
        unmatched = heads[np.setdiff1d(np.arange(len(heads)), columns)]
        boxes = np.concatenate([boxes, unmatched.xyxy])
        scores = np.concatenate([scores, _SMOOTHING_INITIAL_SCORE_FRACTION * unmatched.scores])
        is_alive = scores > _SMOOTHING_MIN_SCORE
        boxes, scores = boxes[is_alive], scores[is_alive]
        results.append(Detections(boxes, scores))
    return results
