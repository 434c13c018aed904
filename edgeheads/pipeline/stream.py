"""`Stream`: connects a reader to a `FrameProcessor`, and manages the lifetime of both."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial

from numpy.typing import ArrayLike

from edgeheads.counting import Zone
from edgeheads.imaging import ImageArray
from edgeheads.pipeline.frame_processor import DetectorProtocol, FrameProcessor
from edgeheads.pipeline.frame_rate import LowFrameRateMonitor
from edgeheads.pipeline.options import StreamOptions
from edgeheads.structures.frame import DecodedFrame, Frame
from edgeheads.utils.errors import InputError
from edgeheads.video.live_reader import LiveReader
from edgeheads.video.reader import Reader, ReaderState, Status, StatusCallback
from edgeheads.video.reader_factory import open_reader
from edgeheads.video.rotation import rotate_image
from edgeheads.video.source import DEFAULT_FPS, Source, SourceLike, configure_source, parse_source

_WARM_UP_SHAPE = (720, 1280)  # a camera's resolution is unknown until it opens, and most are 16:9


class Stream:
    """An iterable over the frames of a recording or a camera, each with its heads.

    A recording yields every frame. A camera yields its newest frame, and is reconnected until the stream is closed.
    A stream can be iterated once, and leaving the loop closes it.

    Args:
        detector: The detector. Several streams may use the same one.
        source: A video file, a directory of frames, a camera index or device path, an RTSP or HTTP URL, `csi://0`, a
            GStreamer pipeline, or an iterable of images.
        temporal: Whether to track heads, which smooths them over time and assigns IDs.
        detect_every: Run the detector on every Nth frame, and propagate tracks by optical flow in between.
        lookahead: Delay frames by this many seconds, to score their tracks with later frames.
        fps: The frame rate of a directory or an iterable. It overrides a video file's timestamps.
        on_status: Called with each new `status`, typically from another thread.
        exclude: Polygons or zones. Heads centered in one are omitted from `frame.heads`.
        rotate: Rotate each frame clockwise by 0, 90, 180 or 270 degrees, for a camera that is not mounted upright.
        start_time: The time of a recording's first frame, instead of its creation time. Naive means local time.
        ca_file: A PEM file with the certificate of a TLS camera or of its authority, instead of the system's.
        capture_size: The (width, height) in pixels to request from a USB or CSI camera.
        interval: The seconds between the requests to a snapshot camera.
        retry_on_failure: Whether to wait for a camera that does not open. If true, the constructor opens only a known
            recording; `open` or the first iteration opens any other source, retrying until it succeeds or the stream
            is closed. Meanwhile `status` is "lost", and `on_status` is also called when `reason` changes.

    Raises:
        InputError: If an argument is invalid. Its subclass `SourceError` if the source cannot be opened. Iteration
            raises it too, after the last readable frame of a damaged recording.
        UnavailableError: If the library that the source requires is missing.
    """

    def __init__(
        self,
        detector: DetectorProtocol,
        source: SourceLike | Source,
        temporal: bool = StreamOptions.temporal,
        detect_every: int = StreamOptions.detect_every,
        lookahead: float = StreamOptions.lookahead,
        fps: float | None = StreamOptions.fps,
        on_status: StatusCallback | None = None,
        exclude: Iterable[Zone | ArrayLike] = (),
        *,
        rotate: int = StreamOptions.rotate,
        start_time: datetime | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        capture_size: tuple[int, int] | None = None,
        interval: float | None = None,
        retry_on_failure: bool = False,
    ) -> None:
        self._detector = detector
        self._options = StreamOptions(
            temporal, detect_every, lookahead, fps, rotate, start_time, ca_file, capture_size, interval
        )
        self._source = configure_source(parse_source(source), start_time, ca_file, capture_size, interval)
        if self._source.interval:  # snapshots are too far apart to track, so each is counted on its own
            self._options = replace(self._options, temporal=False, detect_every=1, lookahead=0.0)
        self._exclusion_zones = [zone if isinstance(zone, Zone) else Zone(zone) for zone in exclude]
        self._retry_on_failure = retry_on_failure
        self._reader: Reader | None = None
        self._open_lock = threading.RLock()
        self._iteration_started = False
        # Compilation precedes opening a camera, which would otherwise deliver stale frames or disconnect. It follows
        # opening a recording, so that an invalid file is rejected immediately.
        if not self._source.recorded:
            self._warm_up_tracker()
            detector.prepare(*_WARM_UP_SHAPE)
        self._state = ReaderState(on_status)
        if self._source.recorded or not retry_on_failure:
            self.open()
        if self._source.recorded:
            self._warm_up_tracker()

    @property
    def source(self) -> Source:
        """The parsed source. For an HTTP URL, `source.recorded` is final only once the stream is open."""
        return self._reader.source if self._reader else self._source

    @property
    def status(self) -> Status:
        """One of "connecting", "live", "lost" and "ended"."""
        return self._state.status

    @property
    def reason(self) -> str:
        """The cause of the status "lost". Otherwise empty."""
        return self._state.reason

    @property
    def dropped(self) -> int:
        """The number of camera frames that were not yielded: superseded by a newer frame, black, or frozen."""
        return self._reader.dropped_frame_count if self._reader else 0

    @property
    def live(self) -> bool:
        """True for a camera, false for a recording."""
        return not self.source.recorded

    @property
    def fps(self) -> float:
        """The nominal frame rate of the source, or 25 if it is unknown. For timing, use `frame.time`."""
        return self._reader.fps if self._reader else DEFAULT_FPS

    @property
    def frame_count(self) -> int | None:
        """The number of frames that a recording declares, or None."""
        return self._reader.frame_count if self._reader else None

    def open(self) -> bool:
        """Open the source on the calling thread, unless it is already open. Only `retry_on_failure` requires this.

        Returns:
            True once the source is open, when `live`, `fps` and `frame_count` are final. False if the stream is closed.

        Raises:
            SourceError: If the source cannot be opened and is not retried. The stream is then closed.
            UnavailableError: If the library that the source requires is missing. The stream is then closed.
        """
        with self._open_lock:
            if self._reader is None and not self._state.closed.is_set():
                try:
                    self._reader = open_reader(self._source, self._state, self._options.fps, self._retry_on_failure)
                except BaseException:
                    self._state.close()
                    raise
                if isinstance(self._reader, LiveReader):
                    # Not a bound method, which would keep this stream from being garbage collected.
                    processor = FrameProcessor(self._detector, StreamOptions(temporal=False), self._exclusion_zones)
                    self._reader.set_head_check(partial(_has_heads, processor, self._options.rotate))
                if self._reader:
                    # Covers a stream that is garbage collected, and one that is open at interpreter exit, when a
                    # thread inside OpenCV would abort the process.
                    weakref.finalize(self, self._reader.close)
                    self._reader.start()
        return not self._state.closed.is_set()

    def close(self) -> None:
        """End the iteration or the retries, and release the source. It is thread-safe and idempotent."""
        self._state.closed.set()  # before reading `_reader`, so that a concurrent `open` closes the one it creates
        if self._reader:
            self._reader.close()
        else:
            self._state.close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Stream {self._source.display_name!r}: {self.status}>"

    def __iter__(self) -> Iterator[Frame]:
        if self._iteration_started:
            raise InputError("a stream can be iterated only once, and leaving the loop closes it: call detector.stream")
        self._iteration_started = True
        try:
            if self.open() and self._reader:
                yield from self._process_frames(self._reader)
        finally:
            self.close()

    def _process_frames(self, reader: Reader) -> Iterator[Frame]:
        processor = FrameProcessor(self._detector, self._options, self._exclusion_zones)
        rate_monitor = LowFrameRateMonitor(reader.source.display_name, reader.source.recorded)
        while not reader.exhausted:
            if decoded := reader.read_frame():
                decoded = replace(decoded, image=rotate_image(decoded.image, self._options.rotate))
                if self._options.temporal:
                    rate_monitor.add_frame(decoded.time)
            # Without a flush at the start of an outage, the frames delayed by `lookahead` would wait until its end.
            for frame in processor.flush() if decoded is None else processor.process(decoded):
                if self._state.closed.is_set():
                    return
                yield frame
        reader.raise_for_error()

    def _warm_up_tracker(self) -> None:
        if self._options.temporal:
            from edgeheads.temporal import warm_up  # deferred, because it imports Numba

            warm_up()


def _has_heads(processor: FrameProcessor, rotate: int, image: ImageArray) -> bool:
    """Return whether an untracked `processor` reports a head in `image`, after a rotation by `rotate` degrees."""
    return any(len(frame.heads) for frame in processor.process(DecodedFrame(rotate_image(image, rotate), 0, 0.0)))
