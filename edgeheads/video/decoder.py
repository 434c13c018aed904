"""The interface between the readers and the decoding library."""

from __future__ import annotations

from datetime import datetime
from typing import Protocol

from edgeheads.imaging import ImageArray
from edgeheads.video.av_decoder import PyAVDecoder
from edgeheads.video.capture import OpenCVDecoder
from edgeheads.video.source import Source


class Decoder(Protocol):
    """One open video file or one camera connection. It is not thread-safe.

    Attributes:
        fps: The nominal frame rate, or `DEFAULT_FPS` if the source declares no plausible one.
        frame_count: The number of frames that the header declares, or None.
        is_segmented: Whether frames arrive in bursts of several seconds, as in HLS.
        creation_time: The UTC time of the first frame, if a recording declares it.
        damage: Why frames are missing, or None. It is final once `read` has returned None.
    """

    fps: float
    frame_count: int | None
    is_segmented: bool
    creation_time: datetime | None
    damage: str | None

    @property
    def presentation_time(self) -> float:
        """The time of the latest frame in seconds, strictly increasing. Before any `read`, that of the first frame."""

    @property
    def is_keyframe(self) -> bool:
        """Whether the latest frame is intra-coded. True if the frame type is unknown."""

    def read(self) -> ImageArray | None:
        """Return the next frame as a new upright (H, W, 3) BGR array, or None at end of stream or on a timeout."""

    def close(self) -> None:
        """Release the file or the connection."""


def open_decoder(source: Source) -> Decoder:
    """Open a file, device, URL or pipeline, and verify that its first frame decodes.

    Raises:
        SourceError: If the source cannot be opened or delivers no frame.
        UnavailableError: If the library that the source requires is missing.
    """
    return PyAVDecoder(source) if source.kind in ("file", "url") else OpenCVDecoder(source)
