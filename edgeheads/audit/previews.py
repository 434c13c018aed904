"""Downscaled frames with their head boxes, which the page shows for a selected time."""

from __future__ import annotations

import math

import numpy as np

from edgeheads.audit.spool import ImageSpool
from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageArray
from edgeheads.structures.frame import Frame

PREVIEW_FPS = 5
_LONG_SIDE = 480
_CHANGE_GRID_SIZE = (64, 64)  # averaging over these cells suppresses sensor noise
_MIN_CHANGE = 12  # gray levels, in any cell


class PreviewRecorder:
    """Writes up to `PREVIEW_FPS` frames a second to `spool`, and omits those that look like the last one written."""

    def __init__(self, spool: ImageSpool) -> None:
        self._spool = spool
        self._interval_index = -1
        self._previous_cells: ImageArray | None = None

    def update(self, frame: Frame) -> None:
        """Add the next frame."""
        interval_index = math.floor(round(frame.time * PREVIEW_FPS, 3))
        if interval_index == self._interval_index:
            return
        self._interval_index = interval_index
        height, width = frame.image.shape[:2]
        scale = min(1, _LONG_SIDE / max(height, width))
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
        image = np.asarray(cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA), np.uint8)
        cells = np.asarray(cv2.resize(image, _CHANGE_GRID_SIZE, interpolation=cv2.INTER_AREA), np.uint8)
        if self._previous_cells is None or cv2.absdiff(cells, self._previous_cells).max() >= _MIN_CHANGE:
            self._previous_cells = cells
            boxes = (frame.heads.xyxy.astype(float) / (width, height, width, height)).round(4)
            self._spool.append(image, time=round(frame.time, 2), boxes=boxes.tolist())
