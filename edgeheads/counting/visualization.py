"""Drawing lines, zones and their counts on a frame."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from edgeheads.counting.line import LineCounter
from edgeheads.counting.snapshots import LineSnapshot, ZoneSnapshot
from edgeheads.counting.zone import Zone
from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageArray
from edgeheads.imaging.text import LINE_HEIGHT, render_text
from edgeheads.utils.text import escape_control_characters

CounterLike = LineCounter | LineSnapshot | Zone | ZoneSnapshot

_COLORS = ((0, 220, 255), (255, 220, 90), (140, 255, 120), (255, 150, 255), (90, 160, 255))  # BGR
_HEADING_COLOR = (255, 255, 255)
_EXCLUSION_COLOR = (170, 170, 170)
_REFERENCE_SIZE = 800  # pixels; strokes and text scale up on an image whose long side exceeds it


def format_counter(counter: CounterLike) -> str:
    """Return a counter's name and counts, such as "door: 4 in, 3 out" or "queue: 2 inside"."""
    if isinstance(counter, Zone | ZoneSnapshot):
        return f"{counter.name}: {counter.count} inside"
    return f"{counter.name}: {counter.in_count} in, {counter.out_count} out"


def draw_counters(image: ImageArray, counters: Sequence[CounterLike], heading: str) -> None:
    """Draw each counter's outline and a legend in matching colors. A line's arrow points in its "in" direction.

    Args:
        image: (H, W, 3) uint8 BGR, modified in place.
        counters: Lines and zones, or their snapshots.
        heading: The first row of the legend.
    """
    height, width = image.shape[:2]
    scale = max(1.0, max(height, width) / _REFERENCE_SIZE)
    thickness = round(2 * scale)
    legend = [(heading, _HEADING_COLOR)]
    for index, counter in enumerate(counters):
        color = _COLORS[index % len(_COLORS)]
        points = np.asarray(counter.points) * (width - 1, height - 1)
        is_zone = isinstance(counter, Zone | ZoneSnapshot)
        cv2.polylines(image, [np.rint(points).astype(np.int32)], is_zone, color, thickness)
        if not is_zone:
            dx, dy = points[1] - points[0]
            midpoint, normal = points.mean(axis=0), np.array([dy, -dx]) / np.hypot(dx, dy)
            tail, tip = np.rint([midpoint, midpoint + 28 * scale * normal]).astype(int).tolist()
            cv2.arrowedLine(image, tail, tip, color, thickness, cv2.LINE_AA, tipLength=0.35)
        legend.append((escape_control_characters(format_counter(counter)), color))
    _draw_legend(image, legend, scale)


def shade_exclusions(image: ImageArray, polygons: Sequence[ArrayLike]) -> None:
    """Darken and outline the excluded areas, so that their heads do not look like missed detections.

    Args:
        image: (H, W, 3) uint8 BGR, modified in place.
        polygons: Each is (N, 2) points, as fractions of the width and height.
    """
    if not polygons:
        return
    height, width = image.shape[:2]
    outlines = [np.rint(np.asarray(points) * (width - 1, height - 1)).astype(np.int32) for points in polygons]
    mask = np.zeros((height, width), np.uint8)
    for outline in outlines:  # one call for all would leave their intersections unfilled
        cv2.fillPoly(mask, [outline], (1,))
    cv2.copyTo(image >> 1, mask, image)
    cv2.polylines(image, outlines, True, _EXCLUSION_COLOR, 1)


def _draw_legend(image: ImageArray, rows: Sequence[tuple[str, tuple[int, int, int]]], scale: float) -> None:
    """Draw (text, color) rows on a darkened rectangle at the top left."""
    magnification = round(scale)
    row_height, margin = (LINE_HEIGHT + 4) * magnification, 6 * magnification
    # A name is rendered apart from its counts, which a right-to-left script would otherwise reorder.
    masks = [np.hstack([render_text(part, magnification) for part in text.rpartition(": ")]) for text, _ in rows]
    image[: row_height * len(rows) + margin, : max(mask.shape[1] for mask in masks) + 2 * margin] //= 4
    for row_index, (mask, (_, color)) in enumerate(zip(masks, rows, strict=True)):
        region = image[margin + row_index * row_height :, margin:][: mask.shape[0], : mask.shape[1]]
        region[mask[: region.shape[0], : region.shape[1]]] = color
