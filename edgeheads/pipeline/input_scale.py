"""The choice of a stream's network input size, from the sizes of its confirmed heads."""

from __future__ import annotations

from collections import deque

import numpy as np

from edgeheads.structures.detections import Detections

TARGET_HEAD_PIXELS = 28.0  # in the network's input, for the smaller heads of a stream
_SIZE_FRACTIONS = (0.375, 0.5, 0.75)  # of the default size; few, because GPU backends compile each input shape
_MIN_SCORE = 0.55
_QUANTILE = 0.2
_WINDOW_SAMPLE_COUNT, _UPDATE_SAMPLE_COUNT = 600, 20
_MAX_REDUCED_FRAME_COUNT = 500  # then the size is learned again, from the default
_HYSTERESIS_RATIO = 1.15


class InputScaleSelector:
    """Enlarges a low-resolution frame less when its heads are large, which is faster and finds fewer body parts.

    The size never falls below the frame's own, so no detail is lost.

    Args:
        default_size: The model's long side, in pixels.
        frame_shape: The frame's height and width.

    Attributes:
        size: The long side for the next detection, or None for the default.
    """

    def __init__(self, default_size: int, frame_shape: tuple[int, ...]) -> None:
        self._default_size, self._long_side = default_size, max(frame_shape[:2])
        sizes = (round(default_size * fraction) for fraction in _SIZE_FRACTIONS)
        self._candidate_sizes = [size for size in sizes if size >= self._long_side]
        self._head_sizes: deque[float] = deque(maxlen=_WINDOW_SAMPLE_COUNT)
        self._new_sample_count = self._reduced_frame_count = 0
        self.size: int | None = None

    def update_size(self, heads: Detections) -> None:
        """Add one frame's reported tracks."""
        if not self._candidate_sizes:
            return
        self._reduced_frame_count = self._reduced_frame_count + 1 if self.size else 0
        if self._reduced_frame_count > _MAX_REDUCED_FRAME_COUNT:  # heads too small for this size give no samples
            self._head_sizes.clear()
            self.size, self._new_sample_count = None, 0
        boxes = heads.xyxy[heads.detected & (heads.scores >= _MIN_SCORE)]
        self._head_sizes.extend(((boxes[:, 2:] - boxes[:, :2]).sum(1) / 2).tolist())
        self._new_sample_count += len(boxes)
        if self._new_sample_count >= _UPDATE_SAMPLE_COUNT:
            self._new_sample_count = 0
            required_size = TARGET_HEAD_PIXELS * self._long_side / np.quantile(self._head_sizes, _QUANTILE)
            current_size = self.size or self._default_size
            sufficient_sizes = (
                size
                for size in self._candidate_sizes
                if size >= required_size * (_HYSTERESIS_RATIO if size < current_size else 1)
            )
            self.size = next(sufficient_sizes, None)
