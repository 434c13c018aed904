"""Slit-scans: the pixels along a line (rows) over time (columns), in tiles of a fixed duration."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from edgeheads.audit.spool import ImageSpool
from edgeheads.environment.opencv import cv2
from edgeheads.structures.frame import Frame

TILE_WIDTH, TILE_HEIGHT = 480, 192
_MIN_TILE_SECONDS = 10


def compute_tile_seconds(fps: float) -> int:
    """Return the duration of a tile. It is longer for a time-lapse, which would otherwise have a tile per frame."""
    return max(_MIN_TILE_SECONDS, round(_MIN_TILE_SECONDS / fps))


def sample_line(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return (TILE_HEIGHT, 2) evenly spaced points along the (N, 2) vertices `points`, from the first to the last."""
    distances = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    steps = np.linspace(0, distances[-1], TILE_HEIGHT)
    return np.column_stack([np.interp(steps, distances, coordinates) for coordinates in points.T])


class SlitScanRecorder:
    """Writes the tiles of one line. A frame fills the columns from its time until the next frame's.

    Args:
        line_name: Stored with each tile, as `line`, beside its `start` time.
        points: (N, 2) vertices of the line, in fractions of the frame's width and height.
        tile_seconds: The duration of a tile. An interval without frames has no tile.
        spool: Receives the tiles.
    """

    def __init__(self, line_name: str, points: NDArray[np.float64], tile_seconds: int, spool: ImageSpool) -> None:
        self._line_name, self._tile_seconds, self._spool = line_name, tile_seconds, spool
        self._samples = sample_line(points)[None]
        self._columns = np.zeros((TILE_WIDTH, TILE_HEIGHT, 3), np.uint8)  # transposed, so that a column is contiguous
        self._tile_index: int | None = None

    def update(self, frame: Frame) -> None:
        """Add the next frame."""
        height, width = frame.image.shape[:2]
        coordinates = (self._samples * (width - 1, height - 1)).astype(np.float32)
        pixels = cv2.remap(frame.image, coordinates[..., 0], coordinates[..., 1], cv2.INTER_LINEAR)
        tile_index, column_index = divmod(int(frame.time / self._tile_seconds * TILE_WIDTH), TILE_WIDTH)
        if tile_index != self._tile_index:
            self.flush()
            self._tile_index, column_index = tile_index, 0
        self._columns[column_index:] = pixels

    def flush(self) -> None:
        """Write the tile in progress."""
        if self._tile_index is not None:
            tile = np.ascontiguousarray(self._columns.transpose(1, 0, 2))
            self._spool.append(tile, line=self._line_name, start=self._tile_index * self._tile_seconds)
            self._tile_index = None
