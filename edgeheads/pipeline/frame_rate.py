"""The warning for a frame rate that is too low for tracking."""

from __future__ import annotations

import logging
from collections import deque
from statistics import median

logger = logging.getLogger(__name__)

MIN_TRACKING_FPS = 2.0
_RATE_TOLERANCE = 0.95  # a source at exactly the minimum rate has timestamp jitter
# A camera's window is longer, because its first frames and a busy processor cause brief delays.
_RECORDING_INTERVAL_COUNT, _CAMERA_INTERVAL_COUNT = 3, 15


class LowFrameRateMonitor:
    """Logs one warning once the median interval between tracked frames is too long. Outages do not affect a median.

    Args:
        display_name: The source, with credentials redacted.
        is_recording: Whether the source is a recording.
    """

    def __init__(self, display_name: str, is_recording: bool) -> None:
        self._display_name = display_name
        self._intervals: deque[float] = deque(
            maxlen=_RECORDING_INTERVAL_COUNT if is_recording else _CAMERA_INTERVAL_COUNT
        )
        self._previous_time: float | None = None
        self._has_warned = False

    def add_frame(self, time: float) -> None:
        """Record the time of the next tracked frame, in seconds."""
        if self._previous_time is not None:
            self._intervals.append(time - self._previous_time)
        self._previous_time = time
        if self._has_warned or len(self._intervals) != self._intervals.maxlen:
            return
        if (interval := median(self._intervals)) * MIN_TRACKING_FPS * _RATE_TOLERANCE > 1:
            self._has_warned = True
            logger.warning(
                "%s: tracking at %.2g fps, below the minimum of %g fps: IDs may change and crossings may be missed",
                self._display_name,
                1 / interval,
                MIN_TRACKING_FPS,
            )
