"""One camera of a service: it reads the stream, updates the counters, and emits events and snapshots."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from edgeheads.counting import LineCounter, Zone
from edgeheads.pipeline.detector import Detector
from edgeheads.pipeline.stream import Stream
from edgeheads.service.config import CameraConfig
from edgeheads.service.counters import CounterSet
from edgeheads.service.dispatcher import Dispatcher, Sink
from edgeheads.service.events import Counts, CountsEvent, CrossingEvent, StatusEvent
from edgeheads.service.sinks.outputs import Outputs
from edgeheads.service.sinks.totals import TotalsSink, TotalsStore
from edgeheads.structures.frame import Frame, get_utc_now
from edgeheads.video import Status
from edgeheads.video.source import Source

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class CameraSnapshot:
    """A consistent view of a camera's state. Reading it takes no lock.

    Attributes:
        counts: The state of the counters. The latest crossings may not be saved yet.
        is_recording: Whether the source is finite. It becomes true when an HTTP URL opens as a file.
        has_opened: Whether the source and the outputs were ever opened.
        reason: The cause of status "lost", and otherwise empty.
        frame: The latest frame, or None unless the status is "live". Readers must not modify it.
        frame_count: Frames counted.
        total_frame_count: The length that a recording declares.
        dropped_frame_count: Frames that the stream did not yield, as in `Stream.dropped`.
        shed_frame_count: Frames that were counted but skipped by a slow sink, summed over the sinks.
        max_head_count: The largest number of heads in one frame.
        video_seconds: Stream time up to the end of the latest frame.
        fps: Frames counted per second of wall time, excluding outages.
    """

    name: str
    counts: Counts
    is_recording: bool
    has_opened: bool = False
    status: Status = "connecting"
    reason: str = ""
    frame: Frame | None = None
    frame_count: int = 0
    total_frame_count: int | None = None
    dropped_frame_count: int = 0
    shed_frame_count: int = 0
    max_head_count: int = 0
    video_seconds: float = 0.0
    fps: float = 0.0


class FrameRateMeter:
    """The mean rate of frames since `start_time`, excluding outages. Times are monotonic seconds."""

    def __init__(self, start_time: float) -> None:
        self._start_time = start_time
        self._frame_count = 0
        self._fps = 0.0

    def add_frame(self, now: float, outage_seconds: float) -> float:
        """Record a frame that finished at `now`, after an outage of `outage_seconds`, and return the rate."""
        # An outage spans the whole interval before its frame, so that frame is excluded with it.
        self._start_time += outage_seconds
        self._frame_count += not outage_seconds
        if not outage_seconds and now > self._start_time:
            self._fps = self._frame_count / (now - self._start_time)
        return self._fps


class CameraWorker:
    """Counts one source. `run` occupies one thread; any other may read `snapshot` and call the other methods.

    Args:
        config: The camera's settings.
        source: Its parsed source.
        outputs: The files and standard output format to open once the source has opened.
        totals_store: Where line totals are resumed from and saved. A recording does not use it.
        shared_sinks: Sinks that the caller opens and closes. They also receive the status before the source opens.

    Raises:
        InputError: If the saved totals are invalid.
    """

    def __init__(
        self,
        config: CameraConfig,
        source: Source,
        outputs: Outputs,
        totals_store: TotalsStore | None = None,
        shared_sinks: Sequence[Sink] = (),
    ) -> None:
        self.name = config.name
        self._config, self._source, self._outputs, self._shared_sinks = config, source, outputs, shared_sinks
        self._totals_store = None if source.recorded else totals_store
        self._counters = CounterSet(config, self._totals_store)
        self._dispatcher = Dispatcher(on_error=self.stop)
        self._stream: Stream | None = None
        self._stop_requested = threading.Event()
        # Orders the updates of counters, snapshot and events among threads. It is never held while a sink runs.
        self._lock = threading.RLock()
        self._snapshot = CameraSnapshot(self.name, self._counters.get_counts(None), source.recorded)

    @property
    def snapshot(self) -> CameraSnapshot:
        """The state after the latest frame or status change."""
        return self._snapshot

    @property
    def lines(self) -> list[LineCounter]:
        """The line counters, which `run` mutates. Prefer `snapshot` while it runs."""
        return self._counters.lines

    @property
    def zones(self) -> list[Zone]:
        """The zones, which `run` mutates. Prefer `snapshot` while it runs."""
        return self._counters.zones

    @property
    def output_paths(self) -> Sequence[Path]:
        """The files that this camera writes."""
        return self._outputs.paths

    def run(self, detector: Detector, retry_on_failure: bool = False) -> None:
        """Count until the source ends, a sink fails or `stop` is called, then deliver all pending events. Call it once.

        Args:
            detector: The detector, which cameras may share.
            retry_on_failure: Whether to retry a live source whose first connection fails.

        Raises:
            InputError: If the source cannot be opened, or a recording is damaged.
            OSError: If an output or the totals cannot be written.
        """
        with ExitStack() as open_sinks:
            try:
                for sink in self._shared_sinks:
                    self._dispatcher.add_sink(sink)
                self._set_status("connecting")
                if not self._stop_requested.is_set():
                    with self._create_stream(detector, retry_on_failure) as stream:
                        if not self._stop_requested.is_set() and stream.open():
                            self._open_sinks(stream, open_sinks)
                            self._count_frames(stream)
            finally:
                self._set_status("ended")
                self._dispatcher.close()
                if shed_frame_count := self._dispatcher.shed_frame_count:
                    log.warning("%s: slow outputs skipped %d frames", self.name, shed_frame_count)

    def stop(self) -> None:
        """Make `run` return. It blocks until a read in progress finishes or times out."""
        self._stop_requested.set()
        if self._stream:
            self._stream.close()

    def emit_counts(self) -> None:
        """Emit a `CountsEvent`, unless the camera is still connecting or has ended."""
        with self._lock:
            if self._snapshot.status in ("live", "lost"):
                self._refresh_snapshot()
                self._dispatcher.dispatch([self._create_counts_event()])

    def replace_counters(self, config: CameraConfig) -> None:
        """Adopt the lines and zones of `config` between two frames, as `CounterSet.configure` describes.

        Its other settings are ignored.
        """
        with self._lock:
            self._counters.configure(config)
            self._config = self._config.model_copy(update={"lines": config.lines, "zones": config.zones})
            self._refresh_snapshot()
            self.emit_counts()

    def _create_stream(self, detector: Detector, retry_on_failure: bool) -> Stream:
        self._stream = Stream(
            detector,
            self._source,
            **asdict(self._config.get_stream_options()),
            on_status=self._handle_stream_status,
            exclude=[zone.points for zone in self._config.exclude],
            retry_on_failure=retry_on_failure,
        )
        return self._stream

    def _open_sinks(self, stream: Stream, open_sinks: ExitStack) -> None:
        """Open the outputs. This follows the source's opening, so that a failed source leaves earlier files intact."""
        if self._totals_store and not stream.live:
            # An HTTP URL has opened as a recording. Counting it twice must not double its totals.
            with self._lock:
                self._totals_store, self._counters = None, CounterSet(self._config, None)
                self._refresh_snapshot()
        counts = self._snapshot.counts
        if self._totals_store:
            self._dispatcher.set_durable_sink(TotalsSink(self._totals_store, self.name, counts))
        sinks = self._outputs.open_sinks(open_sinks, counts, stream.fps, rotate=stream.live)
        with self._lock:
            for sink in sinks:
                self._dispatcher.add_sink(sink)
            self._snapshot = replace(
                self._snapshot, has_opened=True, is_recording=not stream.live, total_frame_count=stream.frame_count
            )
            if stream.status != "ended":
                self._set_status(stream.status, stream.reason)

    def _count_frames(self, stream: Stream) -> None:
        rate_meter = FrameRateMeter(time.monotonic())
        for frame in stream:
            if self._stop_requested.is_set():
                break
            with self._lock:
                frame_event, events = self._counters.update(frame)
                previous, head_count = self._snapshot, len(frame.heads)
                is_live = previous.status == "live"  # a frame from before an outage may arrive after status "lost"
                self._snapshot = replace(
                    previous,
                    counts=frame_event.counts if is_live else replace(frame_event.counts, head_count=None),
                    frame=frame if is_live else None,
                    frame_count=previous.frame_count + 1,
                    dropped_frame_count=stream.dropped,
                    shed_frame_count=self._dispatcher.shed_frame_count,
                    max_head_count=max(previous.max_head_count, head_count),
                    video_seconds=frame.time + 1 / stream.fps,
                    # A gap in a recording takes no wall time.
                    fps=rate_meter.add_frame(time.monotonic(), frame.gap if stream.live else 0.0),
                )
                if self._source.interval or any(isinstance(event, CrossingEvent) for event in events):
                    events.append(self._create_counts_event())
                self._dispatcher.dispatch([frame_event, *events])
            self._dispatcher.wait_for_capacity(lossless=not stream.live)

    def _handle_stream_status(self, _: Status) -> None:
        """Forward the stream's status. `_open_sinks` emits the first "live", and `run` emits "ended"."""
        with self._lock:
            if not self._stream or self._snapshot.status == "ended":
                return
            status, reason = self._stream.status, self._stream.reason
            is_forwarded = status == "lost" or (status == "live" and self._snapshot.has_opened)
            if is_forwarded and (status, reason) != (self._snapshot.status, self._snapshot.reason):
                self._set_status(status, reason)

    def _set_status(self, status: Status, reason: str = "") -> None:
        with self._lock:
            counts = replace(self._snapshot.counts, head_count=None)
            self._snapshot = replace(self._snapshot, status=status, reason=reason, counts=counts, frame=None)
            self._refresh_snapshot()
            status_event = StatusEvent(self.name, get_utc_now(), status, reason)
            self._dispatcher.dispatch([status_event, self._create_counts_event()])

    def _refresh_snapshot(self) -> None:
        """Update the fields that can change between frames. The caller holds the lock."""
        self._snapshot = replace(
            self._snapshot,
            counts=self._counters.get_counts(self._snapshot.counts.head_count),
            dropped_frame_count=self._stream.dropped if self._stream else 0,
            shed_frame_count=self._dispatcher.shed_frame_count,
        )

    def _create_counts_event(self) -> CountsEvent:
        return CountsEvent(self.name, get_utc_now(), self._snapshot.status, self._snapshot.counts)
