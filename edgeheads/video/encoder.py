"""H.264 encoding of BGR frames into a container that browsers play."""

from __future__ import annotations

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageArray

CONTAINER_FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
_KEYFRAME_INTERVAL_SECONDS = 2
# Fragments and clusters of 0.5 s go straight to the file. Closing turns a fragmented MP4 into a regular one.
_FRAGMENT_OPTIONS = {"movflags": "hybrid_fragmented+empty_moov+default_base_moof", "frag_duration": "500000"}
_INCREMENTAL_CONTAINER_OPTIONS = {
    "mp4": _FRAGMENT_OPTIONS,
    "mov": _FRAGMENT_OPTIONS,
    "matroska": {"cluster_time_limit": "500"},
}
_INCREMENTAL_CODEC_OPTIONS = {"preset": "superfast", "tune": "zerolatency", "crf": "23"}
_FINAL_CONTAINER_OPTIONS = {"mp4": {"movflags": "faststart"}, "mov": {"movflags": "faststart"}}
_FINAL_CODEC_OPTIONS = {"preset": "superfast", "crf": "21"}
# Values of ITU-T H.273. OpenCV converts with the BT.601 matrix, and players assume BT.709 for untagged HD video.
_MATRIX_BT601, _PRIMARIES_BT709, _TRANSFER_BT709, _RANGE_LIMITED = 6, 1, 1, 1


class _FailStopFile(io.FileIO):
    """On a failed write, stores `error`, truncates itself to `valid_size`, and discards all later writes.

    FFmpeg refuses a whole MP4 file that ends inside the header of a fragment.
    """

    valid_size = 0
    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        remaining = memoryview(data)
        try:
            while remaining and not self.error:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error
            with suppress(OSError):
                self.truncate(self.valid_size)
        return len(data)


class VideoEncoder:
    """An output file with one H.264 stream and no metadata. It is not thread-safe.

    Args:
        path: The output file, with a suffix in `CONTAINER_FORMATS`. It is overwritten.
        frame_size: Width and height in pixels, rounded up to even for chroma subsampling. Frames are resized to it.
        fps: The nominal frame rate.
        time_base: The unit of `pts`, in seconds.
        is_incremental: Whether the file must be readable without `close`, at some cost in compression.
        thread_count: The number of encoder threads. 0 selects it by core count.

    Attributes:
        container: The PyAV container. Other streams may be added before the first frame.
        frame_size: The encoded width and height.
    """

    def __init__(
        self,
        path: Path,
        frame_size: tuple[int, ...],
        fps: Fraction,
        time_base: Fraction,
        *,
        is_incremental: bool,
        thread_count: int = 0,
    ) -> None:
        self._path, self._time_base = path, time_base
        width, height = frame_size
        self.frame_size = (width + width % 2, height + height % 2)
        format_name = CONTAINER_FORMATS[path.suffix.lower()]
        self._file = _FailStopFile(path, "w") if is_incremental else None
        if self._file:
            options = {"flush_packets": "1", **_INCREMENTAL_CONTAINER_OPTIONS.get(format_name, {})}
        else:
            options = dict(_FINAL_CONTAINER_OPTIONS.get(format_name, {}))
        # "faststart" reopens the file by name. The protocol prefix keeps FFmpeg from interpreting a colon in it.
        self.container = av.open(self._file or f"file:{path}", "w", format_name, container_options=options)
        codec_options = _INCREMENTAL_CODEC_OPTIONS if is_incremental else _FINAL_CODEC_OPTIONS
        self._stream = self.container.add_stream("libx264", fps, dict(codec_options))
        self._stream.time_base = time_base
        context = self._stream.codec_context
        context.width, context.height = self.frame_size
        context.pix_fmt, context.time_base = "yuv420p", time_base
        context.colorspace, context.color_range = _MATRIX_BT601, _RANGE_LIMITED
        context.color_primaries, context.color_trc = _PRIMARIES_BT709, _TRANSFER_BT709
        context.gop_size = max(1, round(_KEYFRAME_INTERVAL_SECONDS * fps))
        context.thread_count, context.thread_type = thread_count, "SLICE" if is_incremental else "FRAME"
        context.max_b_frames = 0  # with reordering, MP4 durations are wrong at a variable frame rate

    def encode_image(self, image: ImageArray, pts: int) -> None:
        """Append an (H, W, 3) BGR frame. `pts` must increase.

        Raises:
            OSError: If the frame cannot be encoded or written. It names the file.
        """
        resized = image if image.shape[1::-1] == self.frame_size else cv2.resize(image, self.frame_size)
        planes = np.asarray(cv2.cvtColor(resized, cv2.COLOR_BGR2YUV_I420), np.uint8)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        frame.pts, frame.time_base = pts, self._time_base
        with self.translate_errors():
            self.container.mux(self._stream.encode(frame))
        if self._file:
            self._file.valid_size = self._file.tell()

    def close(self) -> None:
        """Flush the encoder and write the index.

        Raises:
            OSError: If the file could not be written completely. It names the file.
        """
        with self.translate_errors(), self._file or nullcontext(), self.container:
            self.container.mux(self._stream.encode(None))

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise FFmpeg's errors and failed writes as an `OSError` that names the file."""
        try:
            yield
            if self._file and self._file.error:
                raise self._file.error
        except (av.FFmpegError, OSError) as error:
            code = error.errno if isinstance(error, OSError) else errno.EIO
            raise OSError(code, f"the video could not be written: {error.strerror}", str(self._path)) from error
