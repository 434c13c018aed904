"""Reading of snapshot cameras, which serve one image for each HTTP request."""

from __future__ import annotations

import logging
import time

from edgeheads.imaging import ImageArray
from edgeheads.imaging.decoding import decode_image
from edgeheads.utils.errors import InputError
from edgeheads.video.image_fetcher import fetch_image_bytes
from edgeheads.video.live_reader import LiveReader
from edgeheads.video.reader import ReaderState
from edgeheads.video.source import Source, SourceError

logger = logging.getLogger(__name__)

MAX_RETRY_DELAY_SECONDS = 10.0  # so that one failed request does not cost a long interval


class SnapshotReader(LiveReader):
    """Requests an image every `interval` seconds. Call `fetch_first_image`, then `start`.

    A failed request is an outage. Identical images are valid, since a camera may cache its snapshot.
    """

    def __init__(self, source: Source, state: ReaderState, interval: float) -> None:
        super().__init__(source, state)
        self.fps = 1 / interval
        self._interval = interval
        self._retry_delay = min(interval, MAX_RETRY_DELAY_SECONDS)
        self._first_image: ImageArray | None = None

    def fetch_first_image(self, retry_on_failure: bool = False) -> bool:
        """Fetch the first image on the calling thread. Return False if the reader is closed first.

        Raises:
            SourceError: If the request fails and `retry_on_failure` is false.
        """
        while not self._state.closed.is_set():
            try:
                self._first_image = self._fetch_image()
                return True
            except SourceError as error:
                if not retry_on_failure:
                    raise
                if error.reason != self._state.reason and not self._state.closed.is_set():
                    logger.warning("%s", error)
                self._report_connect_failure(error)
                self._state.closed.wait(self._retry_delay)
        return False

    def _fetch_image(self) -> ImageArray:
        data = fetch_image_bytes(self.source, self._state.closed)
        try:
            return decode_image(data, "the response")
        except InputError as error:
            raise SourceError(self.source.display_name, str(error)) from error

    def _decode_frames(self) -> None:
        start_time = time.monotonic()
        if self._first_image is not None:
            self._enqueue_frame(self._first_image, 0.0)
            self._first_image = None
        next_poll_time = start_time + self._interval
        while not self._state.closed.wait(next_poll_time - time.monotonic()):
            try:
                image = self._fetch_image()
            except SourceError as error:
                self._report_outage(error.reason)
                next_poll_time = time.monotonic() + self._retry_delay
                continue
            self._next_index += 1
            self._enqueue_frame(image, time.monotonic() - start_time)
            next_poll_time = max(next_poll_time + self._interval, time.monotonic())

    def _measure_gap(self, time: float) -> float:
        """Only a failed request is an outage. A slow response is not."""
        gap = super()._measure_gap(time)
        return gap if self._state.status == "lost" else 0.0
