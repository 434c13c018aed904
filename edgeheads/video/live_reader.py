"""Reading of cameras: connection retries, outage reporting, and delivery of the newest frame."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from edgeheads.imaging import ImageArray
from edgeheads.structures.frame import DecodedFrame, get_utc_now
from edgeheads.video.decoder import Decoder, open_decoder
from edgeheads.video.health import BLACK_REASON, HeadCheck, HealthMonitor
from edgeheads.video.reader import Reader, ReaderState
from edgeheads.video.source import DEFAULT_FPS, Source, SourceError

logger = logging.getLogger(__name__)

DISCONNECTED_REASON = "the video stopped"
RETRY_DELAYS_SECONDS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # exponential backoff; the last delay repeats indefinitely
BLACK_TIMEOUT_SECONDS = 1.0  # longer than the blanking of a camera that switches to night vision


class LiveReader(Reader):
    """Delivers the newest frame of a camera, and reconnects until it is closed.

    It performs every connection attempt, the first included, and is the only reporter of the status "lost". Call
    `connect`, then `start`. Black and frozen frames are dropped, because they would be counted as an empty scene.
    """

    def __init__(self, source: Source, state: ReaderState) -> None:
        super().__init__(source, state, DEFAULT_FPS)
        self._decoder: Decoder | None = None
        self._retry_count = 0
        self._health_monitor = HealthMonitor()
        self._next_index = 0
        self._needs_probe = False

    def connect(self, retry_on_failure: bool = False) -> Decoder | None:
        """Make the first connection, on the calling thread.

        An HTTP URL may prove to be a recording, which sets `source.recorded`. In that case, pass the decoder to a
        `RecordingReader` instead of starting this reader.

        Args:
            retry_on_failure: Whether to report a failure as the status "lost" and retry, instead of raising.

        Returns:
            The open decoder, or None if the reader was closed between attempts.

        Raises:
            SourceError: If the source cannot be opened and `retry_on_failure` is false.
            UnavailableError: If the library that the source requires is missing.
        """
        try:
            self._decoder = self._probe_and_open()
        except SourceError as error:
            if not retry_on_failure:
                raise
            logger.warning("%s", error)
            self._report_connect_failure(error)
            self._decoder = self._retry_connection(self._probe_and_open, self._report_connect_failure)
            self._retry_count = 0
        if self._decoder:
            self.fps = self._decoder.fps
        return self._decoder

    def set_head_check(self, has_heads: HeadCheck) -> None:
        """Deliver black or frozen frames while `has_heads` returns true for them. Call it before `start`."""
        self._health_monitor = HealthMonitor(has_heads)

    def _probe_and_open(self) -> Decoder:
        if not self.source.is_http:
            return open_decoder(self.source)
        from edgeheads.video.http_probe import probe_http_source  # deferred, because it imports httpx

        probe = probe_http_source(self.source)  # first, because some cameras serve one client at a time
        resolved_source = replace(self.source, target=probe.https_url or self.source.target)
        decoder = open_decoder(resolved_source)
        self._needs_probe = probe.https_url is not None
        is_recording = decoder.frame_count is not None if probe.is_static is None else probe.is_static
        if is_recording and self._decoder is None:  # a reconnection does not reclassify the source
            self.source = replace(resolved_source, recorded=True)
        return decoder

    def _reopen_source(self) -> Decoder:
        """Probe again after a redirect, whose target may expire, or after a failure, which a redirect may cause."""
        if self._needs_probe:
            return self._probe_and_open()
        try:
            return open_decoder(self.source)
        except SourceError:
            self._needs_probe = True
            raise

    def _report_connect_failure(self, error: SourceError) -> None:
        self._state.set_status("lost", error.reason, report_new_reason=True)

    def _retry_connection(
        self, open_source: Callable[[], Decoder], on_failure: Callable[[SourceError], None]
    ) -> Decoder | None:
        """Call `open_source` with backoff until it succeeds. Return None if the reader is closed first."""
        while not self._state.closed.wait(RETRY_DELAYS_SECONDS[min(self._retry_count, len(RETRY_DELAYS_SECONDS) - 1)]):
            self._retry_count += 1
            try:
                return open_source()
            except SourceError as error:
                on_failure(error)
        return None

    def _decode_frames(self) -> None:
        start_time = time.monotonic()
        while self._decoder:
            connect_time = time.monotonic()
            with closing(self._decoder):
                self._read_connection(self._decoder, start_time)
            self._report_outage(DISCONNECTED_REASON)
            # The backoff continues after a short connection, so that a camera that disconnects at once is not flooded.
            if time.monotonic() - connect_time > RETRY_DELAYS_SECONDS[-1]:
                self._retry_count = 0
            self._decoder = self._retry_connection(self._reopen_source, lambda error: logger.debug("%s", error))

    def _read_connection(self, decoder: Decoder, start_time: float) -> None:
        """Enqueue frames until the connection ends or the reader is closed."""
        closed = self._state.closed
        clock_offset = time.monotonic() - decoder.presentation_time
        while not closed.is_set() and (image := decoder.read()) is not None:
            if decoder.is_segmented:  # without real-time pacing, all but the last frames of each segment are dropped
                closed.wait(min(clock_offset + decoder.presentation_time - time.monotonic(), 2 / decoder.fps))
            frame_time = time.monotonic() - start_time if self._next_index else 0.0
            if reason := self._health_monitor.check_frame(image, frame_time, decoder.is_keyframe):
                self._drop_invalid_frame(frame_time, reason)
            else:
                self._enqueue_frame(image, frame_time)
            self._next_index += 1

    def _drop_invalid_frame(self, frame_time: float, reason: str) -> None:
        self.dropped_frame_count += 1
        if reason != BLACK_REASON or frame_time - (self._previous_time or 0.0) > BLACK_TIMEOUT_SECONDS:
            self._report_outage(reason)

    def _enqueue_frame(self, image: ImageArray, frame_time: float) -> None:
        """Replace the queued frame, if any. Its gap carries over, so that the consumer observes every outage."""
        timestamp, gap = get_utc_now(), self._measure_gap(frame_time)
        if self._state.status == "lost" and not self._state.closed.is_set():
            logger.info("%s: camera recovered", self.source.display_name)
            self._state.set_status("live")
        with self._condition:
            if self._queue:
                gap += self._queue.pop().gap
                self.dropped_frame_count += 1
            self._queue.append(DecodedFrame(image, self._next_index, frame_time, timestamp, gap))
            self._outage_pending = False
            self._condition.notify_all()

    def _report_outage(self, reason: str) -> None:
        if self._state.closed.is_set():
            return
        if self._state.status != "lost":
            logger.warning("%s: camera lost: %s", self.source.display_name, reason)
            with self._condition:
                self._outage_pending = True
                self._condition.notify_all()
        self._state.set_status("lost", reason)
