"""Detection of black and frozen video from a camera that is still connected."""

from __future__ import annotations

import zlib
from collections.abc import Callable

import numpy as np

from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageArray

BLACK_REASON = "the image is black"
FROZEN_REASON = "the image is frozen"

FREEZE_TIMEOUT_SECONDS = 10.0
_FREEZE_TIMEOUT_WITHOUT_KEYFRAME_SECONDS = 120.0  # some encoders never send a second keyframe
_BLACK_THRESHOLD = 20  # just above the black level of limited-range video, which is 16
_MIN_NON_BLACK_FRACTION = 0.02  # a clock or caption overlay on black covers less
# Motion is a difference above the level of compression artifacts, in more than this number of values.
_MOTION_THRESHOLD = 40
_MOTION_VALUE_COUNT = 30
_CHECKSUM_HISTORY_LENGTH = 1024
_THUMBNAIL_SIZE = (160, 120)
_HEAD_CHECK_INTERVAL_SECONDS = 0.5
_HEAD_HOLD_SECONDS = 3.0  # bridges the frames in which the detector misses the heads of a dark scene

HeadCheck = Callable[[ImageArray], bool]


class HealthMonitor:
    """Detects black and frozen frames in the video of one camera.

    An encoder repeats a static scene exactly between keyframes, but each keyframe contains new sensor noise. The video
    is therefore frozen only if a keyframe is a duplicate too. Frames are compared with a history of checksums, because
    re-encoding one frozen image produces a cycle of slightly different frames. Motion always counts as a change, so a
    looped clip is not frozen.

    Args:
        has_heads: Returns whether an image contains a head. A dark or noise-free scene that does is valid. It is called
            only for frames that would be invalid otherwise, at most twice per second.
    """

    def __init__(self, has_heads: HeadCheck | None = None) -> None:
        self._has_heads = has_heads
        self._last_head_check_time = self._last_head_time = float("-inf")
        self._checksums: dict[int, None] = {}  # an insertion-ordered set
        self._reference_thumbnail: cv2.typing.MatLike = np.empty(0)
        self._last_change_time = 0.0
        self._has_duplicate_keyframe = False

    def check_frame(self, image: ImageArray, time: float, is_keyframe: bool) -> str | None:
        """Classify the next frame of the camera.

        Args:
            image: (H, W, 3) BGR frame.
            time: Monotonic time of the frame, in seconds.
            is_keyframe: Whether the frame is intra-coded.

        Returns:
            `BLACK_REASON`, `FROZEN_REASON`, or None for a valid frame.
        """
        reason = self._classify_pixels(image, time, is_keyframe)
        if reason and self._has_heads and time - self._last_head_check_time >= _HEAD_CHECK_INTERVAL_SECONDS:
            self._last_head_check_time = time
            if self._has_heads(image):
                self._last_head_time = time
        return None if time - self._last_head_time <= _HEAD_HOLD_SECONDS else reason

    def _classify_pixels(self, image: ImageArray, time: float, is_keyframe: bool) -> str | None:
        thumbnail = cv2.resize(image, _THUMBNAIL_SIZE, interpolation=cv2.INTER_NEAREST)  # averaging removes the noise
        if np.count_nonzero(thumbnail > _BLACK_THRESHOLD) < _MIN_NON_BLACK_FRACTION * thumbnail.size:
            return BLACK_REASON
        checksum = zlib.crc32(thumbnail.data)
        if checksum not in self._checksums or self._has_motion(thumbnail):
            self._checksums[checksum] = None
            if len(self._checksums) > _CHECKSUM_HISTORY_LENGTH:
                del self._checksums[next(iter(self._checksums))]
            self._reference_thumbnail = thumbnail
            self._last_change_time = time
            self._has_duplicate_keyframe = False
        elif is_keyframe:
            self._has_duplicate_keyframe = True
        timeout = FREEZE_TIMEOUT_SECONDS if self._has_duplicate_keyframe else _FREEZE_TIMEOUT_WITHOUT_KEYFRAME_SECONDS
        return FROZEN_REASON if time - self._last_change_time > timeout else None

    def _has_motion(self, thumbnail: cv2.typing.MatLike) -> bool:
        difference = cv2.absdiff(thumbnail, self._reference_thumbnail)
        return bool(np.count_nonzero(difference > _MOTION_THRESHOLD) > _MOTION_VALUE_COUNT)
