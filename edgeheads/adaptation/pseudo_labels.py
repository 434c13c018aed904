"""Labels from the model's own detections, corrected by head size and by tracking in both directions of time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle, islice, product

import numpy as np

from edgeheads.adaptation.head_size import rescore_by_size
from edgeheads.adaptation.segments import StoredFrame
from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageArray, read_image, read_image_size
from edgeheads.imaging.change import compute_changed_fraction
from edgeheads.labels import Sample
from edgeheads.ops.boxes import box_iou
from edgeheads.ops.nms import nms
from edgeheads.pipeline.detector import Detector
from edgeheads.pipeline.options import MAX_SIZE, MIN_SIZE
from edgeheads.pipeline.replay import track_detections
from edgeheads.structures.detections import Detections
from edgeheads.utils.progress import ProgressCallback, report_progress
from edgeheads.utils.sampling import select_evenly

# Test-time augmentation. Each frame gets one scale and one flip, and the tracker averages over them.
_SCALES = (0.75, 1.0, 1.35)
_DETECTION_CONF = 0.02
_TRACK_CONF = 0.05
_LOOKAHEAD_SECONDS = 3.0
_FUSION_IOU = 0.4

# Fractions of the model's `temporal_conf`.
_HEAD_CONF_RATIO = 0.8
_STATIC_HEAD_CONF_RATIO = 1.5  # a fixture is detected in every frame, so its track is no evidence of a head
_IGNORED_CONF_RATIO = 0.25

_BACKGROUND_FRAME_COUNT = 25
_MAX_STATIC_CHANGED_FRACTION = 0.1


def label_sequences(
    detector: Detector, sequences: Sequence[Sequence[StoredFrame]], on_progress: ProgressCallback | None = None
) -> list[Sample]:
    """Label every frame of `sequences`, which are continuous, of one camera, and of one image size.

    A confident track gives a box, also in frames where the detector missed it. A doubtful one gives an ignore region.
    """
    frames = [frame for sequence in sequences for frame in sequence]
    width, height = read_image_size(frames[0].path)
    augmentations = zip(cycle(product(_SCALES, (False, True))), frames)
    detections = [
        _detect_augmented(detector, read_image(frame.path), *augmentation)
        for augmentation, frame in report_progress(augmentations, len(frames), "Detecting", on_progress)
    ]
    remaining_detections = iter(rescore_by_size(detections, (width, height)))
    background = _estimate_background(select_evenly(frames, _BACKGROUND_FRAME_COUNT))
    samples = []
    for sequence in report_progress(sequences, len(sequences), "Tracking", on_progress):
        tracks = _track_bidirectionally(sequence, list(islice(remaining_detections, len(sequence))))
        for frame, heads in zip(sequence, tracks, strict=True):
            boxes = heads.xyxy.clip(0, np.array([width, height] * 2, np.float32))
            ratios = np.where(_find_static_boxes(frame, boxes, background), _STATIC_HEAD_CONF_RATIO, _HEAD_CONF_RATIO)
            has_area = (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)
            is_head = has_area & (heads.scores >= ratios * detector.temporal_conf)
            is_ignored = has_area & ~is_head & (heads.scores >= _IGNORED_CONF_RATIO * detector.temporal_conf)
            samples.append(Sample(frame.path, width, height, boxes[is_head], boxes[is_ignored]))
    return samples


def fuse_detections(results: Sequence[Detections]) -> Detections:
    """Merge several results for one image, by weighted box fusion. A result that lacks a box gives it a score of 0."""
    boxes, scores = (np.concatenate([getattr(heads, name) for heads in results]) for name in ("xyxy", "scores"))
    if not len(boxes):
        return Detections.empty()
    cluster_boxes = boxes[nms(boxes, scores, _FUSION_IOU)]
    is_member = box_iou(cluster_boxes[:, None], boxes) > _FUSION_IOU
    weights = (is_member & (is_member.cumsum(0) == 1)) * scores  # a box joins only its highest-scoring cluster
    weights = weights[weights.any(1)]
    result_weights = np.split(weights, np.cumsum([len(heads) for heads in results])[:-1], axis=1)
    fused_scores = np.mean([columns.max(1, initial=0) for columns in result_weights], 0)
    return Detections(weights @ boxes / weights.sum(1, keepdims=True), fused_scores)


def _detect_augmented(detector: Detector, image: ImageArray, scale: float, is_flipped: bool) -> Detections:
    size = min(MAX_SIZE, max(MIN_SIZE, round(detector.size * scale)))
    heads = detector(image[:, ::-1] if is_flipped else image, _DETECTION_CONF, size=size)
    if is_flipped:
        heads.xyxy[:, [0, 2]] = image.shape[1] - heads.xyxy[:, [2, 0]]
    return heads


def _track_bidirectionally(frames: Sequence[StoredFrame], detections: Sequence[Detections]) -> list[Detections]:
    """Fuse both directions: each one carries a head into the frames on a different side of its detections."""
    results = []
    for step in (1, -1):
        pairs = zip(frames[::step], detections[::step], strict=True)
        inputs = ((read_image(frame.path), heads, step * frame.time) for frame, heads in pairs)
        results.append(track_detections(inputs, _TRACK_CONF, _LOOKAHEAD_SECONDS)[::step])
    return [fuse_detections(pair) for pair in zip(*results, strict=True)]


def _read_gray_image(frame: StoredFrame) -> np.ndarray:
    return cv2.cvtColor(read_image(frame.path), cv2.COLOR_BGR2GRAY)


def _estimate_background(frames: Sequence[StoredFrame]) -> ImageArray:
    return np.median([_read_gray_image(frame) for frame in frames], 0).astype(np.uint8)


def _find_static_boxes(frame: StoredFrame, boxes: np.ndarray, background: ImageArray) -> np.ndarray:
    """Return an (N,) mask of the (N, 4) `boxes` in which `frame` equals the gray `background`."""
    image, is_static = _read_gray_image(frame), []
    for left, top, right, bottom in boxes.astype(int).tolist():
        patches = [source[top:bottom, left:right] for source in (image, background)]
        is_static.append(not patches[0].size or compute_changed_fraction(*patches) <= _MAX_STATIC_CHANGED_FRACTION)
    return np.array(is_static, bool)
