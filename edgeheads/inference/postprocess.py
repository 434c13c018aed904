"""Postprocessing: score thresholding, box decoding, mapping to frame pixels, and merging of regions with NMS."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeheads.inference.tiling import select_tile_boxes
from edgeheads.model.box_coder import LOGIT_INDEX, decode_boxes, decode_scores
from edgeheads.model.manifest import Manifest
from edgeheads.model.priors import generate_priors
from edgeheads.ops.boxes import box_area, intersect_boxes
from edgeheads.ops.nms import nms
from edgeheads.structures.detections import Detections
from edgeheads.structures.region import Region

_PREFILTER_CONF_RATIO = 0.999  # a margin for rounding, so that the float32 score alone decides at the threshold
_MIN_CONTAINED_FRACTION = 0.7  # of a box's area: with this much inside a coarser level's box, it is a part of that head


class Candidates(NamedTuple):
    """Boxes before NMS: (N, 4) xyxy in frame pixels, and their (N,) scores."""

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]


_NO_CANDIDATES = Candidates(np.empty((0, 4), np.float32), np.empty(0, np.float32))


def decode_region(raw: NDArray[np.float32], region: Region, manifest: Manifest, conf: float) -> Candidates:
    """Threshold and decode one region's network output, and map its boxes to the frame.

    Args:
        raw: (priors, 5) network output.
        region: The region that the input was made from.
        manifest: The model's manifest.
        conf: The minimum score, inclusive.
    """
    # Thresholding logits first avoids exp() on the background rows.
    prefilter_conf = conf * _PREFILTER_CONF_RATIO
    min_logit = math.log(prefilter_conf / (1 - prefilter_conf)) if prefilter_conf else -math.inf
    logits = raw[:, LOGIT_INDEX]
    [indices] = (logits >= min_logit).nonzero()
    if not len(indices):
        return _NO_CANDIDATES
    scores = decode_scores(logits[indices])
    mask = scores >= conf
    indices, scores = indices[mask], scores[mask]
    priors = generate_priors(manifest.architecture, manifest.anchors, *region.input_shape)
    boxes = decode_boxes(raw.take(indices, 0), priors.take(indices, 0))
    if any(region.seams):
        mask = select_tile_boxes(boxes, region)
        boxes, scores = boxes.compress(mask, 0), scores[mask]
    _map_to_frame(boxes, region)
    widths, heights = boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
    mask = (np.minimum(widths, heights) > 0) & (np.maximum(widths, heights) >= region.min_box_size)
    return Candidates(boxes.compress(mask, 0), scores[mask])


def merge_regions(regions: Iterable[Region], candidates: Iterable[Candidates], manifest: Manifest) -> Detections:
    """Merge the candidates of one frame's regions, level by level, with NMS.

    A box is also dropped if a box of an earlier level contains it, outscores it and reaches the model's default `conf`.

    Args:
        regions: The frame's regions.
        candidates: The result of `decode_region` for each region.
        manifest: The model's manifest.

    Returns:
        The detections, in descending order of score.
    """
    candidates_by_level: dict[int, list[Candidates]] = defaultdict(list)
    for region, region_candidates in zip(regions, candidates, strict=True):
        if len(region_candidates.scores):
            candidates_by_level[region.level].append(region_candidates)
    merged = _NO_CANDIDATES
    for level in sorted(candidates_by_level):
        boxes, scores = _concatenate_candidates(candidates_by_level[level])
        if len(merged.scores):
            is_confident = merged.scores >= manifest.conf
            if is_confident.any():
                mask = ~_find_contained_boxes(boxes, scores, merged.boxes[is_confident], merged.scores[is_confident])
                boxes, scores = boxes[mask], scores[mask]
            boxes, scores = _concatenate_candidates([merged, Candidates(boxes, scores)])
        kept_indices = nms(boxes, scores, manifest.iou)
        merged = Candidates(boxes.take(kept_indices, 0), scores[kept_indices])
    return Detections.empty() if merged is _NO_CANDIDATES else Detections(*merged)


def _map_to_frame(boxes: NDArray[np.float32], region: Region) -> None:
    """Convert (N, 4) `boxes` from input pixels to frame pixels and clip them to the region's crop, in place."""
    left, top, right, bottom = region.crop
    width, height = right - left, bottom - top
    if any(region.offset):
        boxes += _get_xyxy_vector(*region.offset)
    # Each resized side was rounded to an integer separately, so the exact inverse has one factor per axis.
    boxes *= _get_xyxy_vector(width / region.resized_shape[1], height / region.resized_shape[0])
    np.minimum(np.maximum(boxes, 0, out=boxes), _get_xyxy_vector(width, height), out=boxes)
    if left or top:
        boxes += _get_xyxy_vector(left, top)


@lru_cache(maxsize=1024)
def _get_xyxy_vector(x: float, y: float) -> NDArray[np.float32]:
    return np.array([x, y, x, y], np.float32)


def _find_contained_boxes(
    boxes: NDArray[np.float32],
    scores: NDArray[np.float32],
    enclosing_boxes: NDArray[np.float32],
    enclosing_scores: NDArray[np.float32],
) -> NDArray[np.bool_]:
    """Return an (N,) mask of the `boxes` inside an enclosing box with a higher score, such as an ear or a face."""
    is_contained = np.zeros(len(boxes), bool)
    areas = box_area(boxes)
    center_xs = (boxes[:, 0] + boxes[:, 2]) / 2
    order = np.argsort(center_xs)
    spans = np.searchsorted(center_xs[order], enclosing_boxes[:, ::2])
    for enclosing_box, enclosing_score, (start, stop) in zip(enclosing_boxes, enclosing_scores, spans, strict=True):
        indices = order[start:stop]
        indices = indices[scores[indices] < enclosing_score]
        intersection_areas = box_area(intersect_boxes(boxes[indices], enclosing_box))
        is_contained[indices] |= intersection_areas >= _MIN_CONTAINED_FRACTION * areas[indices]
    return is_contained


def _concatenate_candidates(parts: list[Candidates]) -> Candidates:
    return parts[0] if len(parts) == 1 else Candidates(*map(np.concatenate, zip(*parts, strict=True)))
