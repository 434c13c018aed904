"""The `Decoder` implementation for USB cameras and GStreamer pipelines, which uses `cv2.VideoCapture`."""

from __future__ import annotations

import os
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageArray, to_bgr
from edgeheads.utils.errors import UnavailableError
from edgeheads.video.av_input import OPEN_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS
from edgeheads.video.source import DEFAULT_FPS, MAX_PLAUSIBLE_FPS, Source, SourceError

_OPENCV_LOG_LEVEL_SILENT = 0
_MAX_READ_ATTEMPTS = 3  # a USB camera's first JPEG frames may be corrupt
_LARGEST_SIZE = (16384, 16384)  # V4L2 selects the nearest size that the camera has
_DEFAULT_CAPTURE_WIDTH = 1280


class OpenCVDecoder:
    """Decodes one source through OpenCV's GStreamer or V4L2 backend. See `Decoder` and `open_decoder`."""

    is_segmented = False
    is_keyframe = True
    # A pipeline may output only some of the frames of its input.
    frame_count: int | None = None
    creation_time: datetime | None = None
    damage: str | None = None

    def __init__(self, source: Source) -> None:
        # OpenCV writes a failed pipeline directly to a file descriptor, where its credentials cannot be redacted.
        if source.has_credentials or "OPENCV_LOG_LEVEL" not in os.environ:
            getattr(cv2.utils, "logging", cv2).setLogLevel(_OPENCV_LOG_LEVEL_SILENT)
        self._capture = _open_device(source) if source.kind == "device" else _open_pipeline(source)
        self._index = 0
        self._first_image = self._decode_frame() if self._capture.isOpened() else None
        if self._first_image is None:
            self.close()
            raise SourceError(source.display_name, _diagnose_open_failure(source))
        declared_fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.fps = declared_fps if 0 < declared_fps <= MAX_PLAUSIBLE_FPS else DEFAULT_FPS

    @property
    def presentation_time(self) -> float:
        return self._index / self.fps  # GStreamer reports the read position, which is ahead of the decoded frame

    def read(self) -> ImageArray | None:
        first_image, self._first_image = self._first_image, None
        if first_image is not None:
            return first_image
        self._index += 1
        return self._decode_frame()

    def close(self) -> None:
        self._capture.release()

    def _decode_frame(self) -> ImageArray | None:
        deadline = time.monotonic() + READ_TIMEOUT_SECONDS
        for _ in range(_MAX_READ_ATTEMPTS):
            succeeded, image = self._capture.read()
            if succeeded:
                return to_bgr(image)
            if time.monotonic() > deadline - 0.1:  # OpenCV's own timeout expires at approximately the deadline
                break
        return None


def _open_device(source: Source) -> cv2.VideoCapture:
    target = source.target if isinstance(source.target, int) else str(source.target)
    capture = cv2.VideoCapture(target, cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY)
    if capture.isOpened():
        # Uncompressed frames above 640x480 exceed the bandwidth of USB 2. A camera without JPEG keeps its format.
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        width, height = _request_size(capture, *(source.capture_size or _LARGEST_SIZE))
        # OpenCV's default of 640x480 crops a 16:9 sensor. The largest mode has the sensor's aspect ratio.
        if source.capture_size is None and width > _DEFAULT_CAPTURE_WIDTH:
            scaled_height = round(height * _DEFAULT_CAPTURE_WIDTH / width)
            if _request_size(capture, _DEFAULT_CAPTURE_WIDTH, scaled_height) != (_DEFAULT_CAPTURE_WIDTH, scaled_height):
                _request_size(capture, width, height)
    return capture


def _request_size(capture: cv2.VideoCapture, width: int, height: int) -> tuple[int, int]:
    """Request a frame size in pixels, and return the (width, height) that the camera selected."""
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
    return int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))


def _open_pipeline(source: Source) -> cv2.VideoCapture:
    if not cv2.videoio_registry.hasBackend(cast(Any, cv2.CAP_GSTREAMER)):
        raise UnavailableError(f"{source.display_name}: OpenCV was built without GStreamer: run `edgeheads doctor`")
    # Constructor parameters, because setting any property restarts the pipeline, which most pipelines do not survive.
    parameters = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, int(OPEN_TIMEOUT_SECONDS * 1000)]
    parameters += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, int(READ_TIMEOUT_SECONDS * 1000)]
    return cv2.VideoCapture(source.target, cv2.CAP_GSTREAMER, parameters)


def _diagnose_open_failure(source: Source) -> str:
    """Return the probable reason why `source` delivered no frame. OpenCV reports none."""
    if source.kind == "pipeline":
        return "the pipeline delivered no video: run it with gst-launch-1.0, which prints the cause"
    path = Path(f"/dev/video{source.target}") if isinstance(source.target, int) else source.target
    if not path.exists():
        return "no such camera: `ls /dev/v4l/by-id` lists the connected ones"
    if not os.access(path, os.R_OK):
        return "permission denied: add the user to the `video` group"
    return "the device delivered no video: it is busy, or is not a camera"
