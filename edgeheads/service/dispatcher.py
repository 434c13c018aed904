"""Delivery of one camera's events to its sinks, each through its own bounded queue and thread.

    dispatch -> [queue] -> durable sink -+-> [queue] -> sink
                                         +-> [queue] -> sink

Events travel in batches: all the events of one frame, or of one status change. The durable sink handles a whole batch
before any other sink receives a part of it.
"""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from edgeheads.service.events import CountsEvent, Event, FrameEvent, StatusEvent

log = logging.getLogger(__name__)

MAX_PENDING_FRAMES = 8  # per sink; each holds an image, 6 MB at 1080p
MAX_PENDING_BATCHES = 100_000  # per sink; under 1 kB each without a frame

Batch = Sequence[Event]


class Sink(Protocol):
    """A consumer of events.

    A dispatcher calls `handle_event` from one thread, in the order of emission. A sink that is added to the
    dispatchers of several cameras must be thread-safe.
    """

    @property
    def name(self) -> str:
        """The sink's name in log messages. It must not contain credentials."""

    @property
    def event_types(self) -> tuple[type[Event], ...]:
        """The types of event that the sink receives."""

    def handle_event(self, event: Event) -> None:
        """Process one event. It may block. After an exception, the sink receives no more events."""

    def close(self) -> None:
        """Flush and release resources. The sink's creator calls it, after closing the dispatchers that use it."""


class _SinkQueue:
    """The pending batches of one sink. All access requires the dispatcher's lock."""

    def __init__(self, sink: Sink, lock: threading.Lock, deliver: Callable[[_SinkQueue], None]) -> None:
        self.sink = sink
        self.batches: deque[Batch] = deque()  # a batch stays at index 0 until the sink has handled it
        self.not_empty = threading.Condition(lock)
        self.frame_count = 0
        self.shed_frame_count = 0
        self.has_overflowed = False
        self.closed = False
        self.thread = threading.Thread(target=deliver, args=(self,), name="edgeheads-sink", daemon=True)
        self._shed_gap_seconds = 0.0

    def put(self, batch: Batch) -> None:
        """Append `batch`, without its frame event if `MAX_PENDING_FRAMES` are pending."""
        if batch and isinstance(batch[0], FrameEvent):
            batch = [*self._admit_frame(batch[0]), *batch[1:]]
        if not batch:
            return
        if len(self.batches) > 1 and _has_only_counts(batch) and _has_only_counts(self.batches[-1]):
            self.batches.pop()  # superseded, so periodic counts cannot fill the queue of a blocked sink
        self.batches.append(batch)
        self.not_empty.notify()

    def remove_first(self) -> None:
        self.frame_count -= isinstance(self.batches.popleft()[0], FrameEvent)

    def _admit_frame(self, event: FrameEvent) -> Batch:
        if self.frame_count >= MAX_PENDING_FRAMES:
            self.shed_frame_count += 1
            self._shed_gap_seconds += event.frame.gap
            if self.shed_frame_count == 1:
                log.warning("%s: %s is too slow: skipping frames, but no crossings", event.camera, self.sink.name)
            return ()
        if self._shed_gap_seconds:  # the next frame reports the outage that preceded a shed one
            event = replace(event, frame=replace(event.frame, gap=event.frame.gap + self._shed_gap_seconds))
            self._shed_gap_seconds = 0.0
        self.frame_count += 1
        return (event,)


def _has_only_counts(batch: Batch) -> bool:
    return len(batch) == 1 and isinstance(batch[0], CountsEvent)


class Dispatcher:
    """Delivers one camera's events to sinks without blocking the caller.

    Crossings, zone visits and status changes are never dropped. A sink with `MAX_PENDING_FRAMES` pending does not
    receive further frames, unless the caller applies backpressure with `wait_for_capacity`. Of consecutive pending
    counts events, only the newest is kept.

    Args:
        on_error: Called on a sink's thread when that sink raises. `close` raises the exception.
    """

    def __init__(self, on_error: Callable[[], object]) -> None:
        self._on_error = on_error
        self._lock = threading.Lock()
        self._batch_handled = threading.Condition(self._lock)
        self._durable_queue: _SinkQueue | None = None
        self._queues: list[_SinkQueue] = []
        self._errors: list[BaseException] = []

    @property
    def shed_frame_count(self) -> int:
        """The number of frame events that were not delivered, summed over the queues."""
        return sum(queue.shed_frame_count for queue in self._get_all_queues())

    def add_sink(self, sink: Sink) -> None:
        """Deliver subsequent events to `sink`."""
        queue = _SinkQueue(sink, self._lock, self._deliver_batches)
        queue.thread.start()
        with self._lock:
            self._queues.append(queue)

    def set_durable_sink(self, sink: Sink) -> None:
        """Deliver subsequent events to `sink` before any other. Call it at most once.

        If `sink` fails, the others receive only status changes from then on.
        """
        queue = _SinkQueue(sink, self._lock, self._deliver_batches)
        queue.thread.start()
        with self._lock:
            self._durable_queue = queue

    def dispatch(self, batch: Batch) -> None:
        """Enqueue events that occurred together. A frame or status event must be the first of its batch."""
        with self._lock:
            if self._durable_queue:
                self._durable_queue.put(self._select_events(batch, self._get_all_queues()))
            else:
                self._fan_out(batch)

    def wait_for_capacity(self, *, lossless: bool) -> None:
        """Apply backpressure between frames.

        Args:
            lossless: True waits until no sink would have to skip the next frame. False waits only while a sink has
                `MAX_PENDING_BATCHES` pending, which bounds memory without dropping a crossing.
        """

        def has_capacity() -> bool:
            queues = self._get_all_queues()
            if any(len(queue.batches) >= MAX_PENDING_BATCHES for queue in queues):
                return False
            # Frames that are pending in the durable queue have yet to enter each of the others.
            frame_count = max((queue.frame_count for queue in self._queues), default=0)
            frame_count += self._durable_queue.frame_count if self._durable_queue else 0
            return not lossless or frame_count < MAX_PENDING_FRAMES

        with self._lock:
            if not lossless and not has_capacity():
                queue = max(self._get_all_queues(), key=lambda queue: len(queue.batches))
                if not queue.has_overflowed:
                    log.warning("%s has %d pending events: counting is paused", queue.sink.name, len(queue.batches))
                queue.has_overflowed = True
            self._batch_handled.wait_for(has_capacity)

    def close(self) -> None:
        """Wait until every pending event is delivered, and raise the first exception of a sink, if any."""
        for queue in self._get_all_queues():
            with self._lock:
                queue.closed = True
                queue.not_empty.notify()
            queue.thread.join()
        if self._errors:
            raise self._errors[0]

    def _get_all_queues(self) -> list[_SinkQueue]:
        """Return the queues in delivery order."""
        return [self._durable_queue, *self._queues] if self._durable_queue else self._queues

    @staticmethod
    def _select_events(batch: Batch, queues: Sequence[_SinkQueue]) -> Batch:
        return [event for event in batch if any(isinstance(event, queue.sink.event_types) for queue in queues)]

    def _fan_out(self, batch: Batch) -> None:
        for queue in self._queues:
            queue.put(self._select_events(batch, [queue]))

    def _deliver_batches(self, queue: _SinkQueue) -> None:
        """Run one sink's thread. It keeps draining after a failure, so that no producer waits for it."""
        has_failed = False
        while True:
            with self._lock:
                queue.not_empty.wait_for(lambda: queue.batches or queue.closed)
                if not queue.batches:
                    return
                batch = queue.batches[0]
            try:
                for event in () if has_failed else self._select_events(batch, [queue]):
                    queue.sink.handle_event(event)
            except BaseException as error:
                has_failed = True
                self._errors.append(error)
                self._on_error()
            with self._lock:
                if queue is self._durable_queue and (not has_failed or isinstance(batch[0], StatusEvent)):
                    self._fan_out(batch)
                queue.remove_first()
                self._batch_handled.notify_all()
