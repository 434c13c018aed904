"""The base of both readers: a decoding thread, its frame queue, and the status that it reports."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Literal

from edgeheads.structures.frame import DecodedFrame
from edgeheads.video.source import Source

Status = Literal["connecting", "live", "lost", "ended"]
StatusCallback = Callable[[Status], object]

# A frame interval is an outage if it exceeds both this duration and this multiple of the previous interval.
MIN_GAP_SECONDS = 2.0
MIN_GAP_RATIO = 4


class ReaderState:
    """The observable status of one source, and its stop signal. It is thread-safe.

    It exists before the reader does, so that a source can be observed and closed while it is still being opened.

    Args:
        on_status: Called with each new status, on the thread that sets it. The constructor reports "connecting".

    Attributes:
        status: The current status.
        reason: The cause of the status "lost". Otherwise empty.
        closed: Set to stop reading and reconnecting.
    """

    def __init__(self, on_status: StatusCallback | None = None) -> None:
        self.status: Status = "connecting"
        self.reason = ""
        self.closed = threading.Event()
        self._on_status = on_status
        self._lock = threading.RLock()  # held during the callback, so that "ended" is always the last report
        if on_status:
            on_status(self.status)

    def set_status(self, status: Status, reason: str = "", *, report_new_reason: bool = False) -> None:
        """Update the status, and call `on_status` if it changed. Once `closed` is set, only "ended" is accepted.

        Args:
            status: The new status.
            reason: The cause, for the status "lost".
            report_new_reason: Whether to call `on_status` also if only `reason` changed.
        """
        with self._lock:
            if self.closed.is_set() and status != "ended":
                return
            has_changed = status != self.status or (report_new_reason and reason != self.reason)
            self.reason, self.status = reason, status
            if has_changed and self._on_status:
                self._on_status(status)

    def close(self) -> None:
        """Set `closed`, and report "ended"."""
        self.closed.set()
        self.set_status("ended")


class Reader(ABC):
    """Decodes a source on a background thread, for one consumer. Subclasses define the queueing policy.

    Attributes:
        source: The source. Its `recorded` field is final.
        fps: The nominal frame rate.
        frame_count: The number of frames that a recording declares, or None.
        dropped_frame_count: The number of decoded frames that were discarded.
        exhausted: Whether `read_frame` has reached the end of the source, or observed `close`.
    """

    def __init__(self, source: Source, state: ReaderState, fps: float, frame_count: int | None = None) -> None:
        self.source = source
        self.fps = fps
        self.frame_count = frame_count
        self.dropped_frame_count = 0
        self.exhausted = False
        self._state = state
        self._condition = threading.Condition()  # guards the next three fields
        self._queue: deque[DecodedFrame] = deque()
        self._outage_pending = False  # an outage has started that `read_frame` has not yet signaled
        self._decoding_finished = False
        self._error: BaseException | None = None
        self._previous_time: float | None = None
        self._previous_interval: float | None = None
        self._thread = threading.Thread(target=self._run, name="edgeheads-reader", daemon=True)

    def start(self) -> None:
        """Report "live", and start the decoding thread."""
        self._state.set_status("live")
        self._thread.start()
        if self._state.closed.is_set():  # a concurrent `close` had no thread to join
            self.close()

    def read_frame(self) -> DecodedFrame | None:
        """Block until the next frame is available.

        Returns:
            The frame, or None when the sequence of frames is interrupted: once at the start of each outage, and at the
            end of the source or after `close`. The last two set `exhausted`.
        """
        closed = self._state.closed
        with self._condition:
            self._condition.wait_for(
                lambda: self._queue or self._outage_pending or self._decoding_finished or closed.is_set()
            )
            if self._queue and not closed.is_set():
                self._condition.notify_all()
                return self._queue.popleft()
            self.exhausted = closed.is_set() or not self._outage_pending
            self._outage_pending = False
            return None

    def raise_for_error(self) -> None:
        """Re-raise the exception that terminated the decoding thread, if any, unless the reader has been closed."""
        if self._error and not self._state.closed.is_set():
            raise self._error

    def close(self) -> None:
        """Stop decoding, and wait until the source is released. A read in progress must first return or time out."""
        with self._condition:
            self._state.closed.set()
            self._queue.clear()
            self._condition.notify_all()
        if self._thread.is_alive() and threading.current_thread() is not self._thread:
            self._thread.join()
        self._state.close()

    @abstractmethod
    def _decode_frames(self) -> None:
        """Fill the queue until the source ends or the reader is closed, then release the source."""

    def _run(self) -> None:
        try:
            self._decode_frames()
        except BaseException as error:
            self._error = error
        with self._condition:
            self._decoding_finished = True
            self._condition.notify_all()

    def _measure_gap(self, time: float) -> float:
        """Record the time of the next frame, and return the duration of the outage before it in seconds, or 0."""
        is_lost = self._state.status == "lost"
        previous_time, self._previous_time = self._previous_time, time
        if previous_time is None:
            return time if is_lost else 0.0
        expected_interval = 1 / self.fps if self._previous_interval is None else self._previous_interval
        self._previous_interval = interval = time - previous_time
        return interval if is_lost or interval > max(MIN_GAP_SECONDS, MIN_GAP_RATIO * expected_interval) else 0.0
