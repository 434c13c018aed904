"""Encoding of timestamped frames into a video file with a constant frame rate."""

from __future__ import annotations

import errno
import os
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np

from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageArray, to_bgr
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import back_up_file
from edgeheads.video.encoder import CONTAINER_FORMATS, VideoEncoder

CODECS = dict.fromkeys(CONTAINER_FORMATS, "avc1")  # FourCC by file suffix
# The limit on filler frames between two inputs (two minutes at 30 fps), so that a corrupt timestamp cannot fill a disk.
MAX_FILL_FRAMES = 3600
# Disk space reserved for the index that `close` writes, and for the service's other files.
_RESERVED_BYTES = 16 << 20
_INDEX_BYTES_PER_FRAME = 16
_THREAD_COUNT = 4  # each thread encodes a slice, so a fixed count gives the same output on any machine


class VideoWriter:
    """Writes an H.264 video whose duration matches the frames' times, by duplicating or dropping frames.

    The file is created at the first `write`. An existing file is renamed first, as in `name.old1.mp4`. Later frames are
    resized to the size of the first. If the process is killed or the disk fills, the file is readable up to about its
    last second.

    Args:
        path: The output file, with the suffix `.mp4`, `.mov`, `.mkv` or `.avi`.
        fps: The output frame rate, in (0, 1000].

    Raises:
        InputError: If the suffix of `path` is not supported, or `fps` is out of range.
    """

    def __init__(self, path: str | os.PathLike[str], fps: float) -> None:
        self.path = Path(path)
        if self.path.suffix.lower() not in CODECS:
            raise InputError(f"{path}: the suffix of path must be one of {', '.join(CODECS)}")
        if not 0 < fps <= 1000:
            raise InputError(f"fps must be above 0 and at most 1000, got {fps}")
        self._fps = max(Fraction(float(fps)).limit_denominator(1001), Fraction(1, 1000))
        self._executor = ThreadPoolExecutor(1, "edgeheads-writer")
        self._pending_write: Future[None] | None = None
        self._encoder: VideoEncoder | None = None
        self._time_origin = 0.0
        self._frame_count = 0
        self._previous_image: ImageArray = np.empty((0, 0, 3), np.uint8)

    def write(self, image: ImageArray, time: float, gap: float = 0.0) -> None:
        """Append a frame. It is encoded on a background thread.

        Args:
            image: (H, W, 3) BGR frame. It must not be modified after this call.
            time: The time of the frame in seconds, on any monotonic clock.
            gap: The duration of an outage before this frame, in seconds. If it is not 0, the interval since the
                previous frame shows "No signal" instead of repeating that frame.

        Raises:
            OSError: If the previous frame could not be written, or the disk is nearly full. It names the file.
        """
        self._wait_for_pending_write()
        self._pending_write = self._executor.submit(self._encode_frame, to_bgr(image), time, gap)

    def close(self) -> None:
        """Finalize the file.

        Raises:
            OSError: If the file could not be written completely. It names the file.
        """
        try:
            self._wait_for_pending_write()
        finally:
            self._executor.shutdown()
            encoder, self._encoder = self._encoder, None
            if encoder:
                encoder.close()

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait_for_pending_write(self) -> None:
        pending_write, self._pending_write = self._pending_write, None
        if pending_write:
            pending_write.result()

    def _open_encoder(self, first_image: ImageArray, first_time: float) -> VideoEncoder:
        self._check_disk_space()
        back_up_file(self.path)
        self._time_origin = first_time
        frame_size = first_image.shape[1::-1]
        return VideoEncoder(
            self.path, frame_size, self._fps, 1 / self._fps, is_incremental=True, thread_count=_THREAD_COUNT
        )

    def _encode_frame(self, image: ImageArray, time: float, gap: float) -> None:
        self._encoder = encoder = self._encoder or self._open_encoder(image, time)
        fill_count = round((time - self._time_origin) * self._fps) - self._frame_count
        if fill_count > MAX_FILL_FRAMES:
            self._time_origin += (fill_count - MAX_FILL_FRAMES) / self._fps
            fill_count = MAX_FILL_FRAMES
        if fill_count > 0:
            fill_image = _render_no_signal(*encoder.frame_size) if gap else self._previous_image
            for _ in range(fill_count):
                self._append_image(encoder, fill_image)
        if fill_count >= 0:  # otherwise, the output already has a frame for this time
            self._append_image(encoder, image)
        self._previous_image = image

    def _append_image(self, encoder: VideoEncoder, image: ImageArray) -> None:
        self._check_disk_space()
        encoder.encode_image(image, self._frame_count)
        self._frame_count += 1

    def _check_disk_space(self) -> None:
        if shutil.disk_usage(self.path.parent).free < _RESERVED_BYTES + _INDEX_BYTES_PER_FRAME * self._frame_count:
            raise OSError(errno.ENOSPC, "the disk is nearly full, so the video was ended early", str(self.path))


def _render_no_signal(width: int, height: int) -> ImageArray:
    image = np.full((height, width, 3), 48, np.uint8)
    text_origin, font_scale = (width * 3 // 8, height // 2), width / 640
    cv2.putText(image, "No signal", text_origin, cv2.FONT_HERSHEY_SIMPLEX, font_scale, (255, 255, 255), 2)
    return image
