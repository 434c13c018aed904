"""Repair of the presentation timestamps of a video stream."""

from __future__ import annotations

_MAX_JITTER_FRAMES = 4  # a timestamp further behind than this number of frames has restarted
_MIN_INTERVAL_SECONDS = 0.001


class Timeline:
    """Assigns strictly increasing times, in seconds, to frames whose timestamps may be missing or may restart.

    Args:
        fps: The nominal frame rate, for frames that declare no duration.
    """

    def __init__(self, fps: float) -> None:
        self._nominal_duration = self._previous_duration = 1 / fps
        self._previous_time: float | None = None
        self._offset: float | None = None  # from timestamps to times; None until a frame has a timestamp

    def assign_time(self, timestamp: float | None, duration: float | None = None) -> float:
        """Return the time of the next frame, given its `timestamp` and `duration` in seconds, if it has them."""
        previous_time = self._previous_time
        time = expected_time = 0.0 if previous_time is None else previous_time + self._previous_duration
        if timestamp is not None:
            if self._offset is None:
                self._offset = 0.0 if previous_time is None else expected_time - timestamp
            time = timestamp + self._offset
            if previous_time is not None and time <= previous_time:
                if previous_time - time > _MAX_JITTER_FRAMES * self._nominal_duration:  # concatenated recordings
                    time, self._offset = expected_time, expected_time - timestamp
                else:  # the offset is kept, so that duplicate timestamps do not lengthen the video
                    time = previous_time + _MIN_INTERVAL_SECONDS
        self._previous_time, self._previous_duration = time, duration or self._nominal_duration
        return time
