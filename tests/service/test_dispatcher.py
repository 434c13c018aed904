"""Delivery order, load shedding, backpressure and failures of sinks."""

import threading

import pytest

from edgeheads import Detections
from edgeheads.counting.snapshots import LineSnapshot
from edgeheads.service import dispatcher as dispatcher_module
from edgeheads.service.dispatcher import MAX_PENDING_FRAMES, Dispatcher
from edgeheads.service.events import Counts, CountsEvent, CrossingEvent, FrameEvent, StatusEvent
from edgeheads.structures.frame import Frame, get_utc_now
from tests.service.support import FakeSink
from tests.support.scenes import BACKGROUND, run_in_background
from tests.support.servers import wait_until

NOW = get_utc_now()
ENDED = StatusEvent("a", NOW, "ended", "")


def create_counts_event(head_count):
    return CountsEvent("a", NOW, "live", Counts(head_count, (), ()))


def create_batch(index, gap=0.0):
    """Return the events of a frame with one crossing."""
    frame = Frame(BACKGROUND, Detections.empty(), index, float(index), gap=gap)
    crossing = CrossingEvent("a", NOW, index, frame.time, LineSnapshot("door", (), index + 1, 0), "in", index)
    return [FrameEvent("a", NOW, frame, Counts(0, (), ())), crossing, create_counts_event(0)]


def create_dispatcher(*sinks, durable_sink=None, on_error=lambda: None):
    dispatcher = Dispatcher(on_error)
    if durable_sink:
        dispatcher.set_durable_sink(durable_sink)
    for sink in sinks:
        dispatcher.add_sink(sink)
    return dispatcher


def test_each_sink_receives_only_its_event_types_in_order():
    all_sink, crossing_sink, batches = FakeSink(), FakeSink((CrossingEvent,)), [create_batch(0), create_batch(1)]
    dispatcher = create_dispatcher(all_sink, crossing_sink)
    for batch in batches:
        dispatcher.dispatch(batch)
    dispatcher.close()
    assert all_sink.events == batches[0] + batches[1]
    assert crossing_sink.events == [batches[0][1], batches[1][1]]


def test_blocked_sink_sheds_only_its_own_frames(caplog):
    slow_sink, fast_sink = FakeSink(blocked=True), FakeSink()
    dispatcher = create_dispatcher(slow_sink, fast_sink)
    for index in range(20):
        dispatcher.dispatch(create_batch(index))
        wait_until(lambda index=index: len(fast_sink.events) == 3 * (index + 1))
    slow_sink.unblocked.set()
    dispatcher.close()
    assert [event.frame.index for event in slow_sink.get_events(FrameEvent)] == list(range(MAX_PENDING_FRAMES))
    assert [event.frame_index for event in slow_sink.get_events(CrossingEvent)] == list(range(20))
    assert dispatcher.shed_frame_count == 20 - MAX_PENDING_FRAMES and caplog.text.count("fake sink is too slow") == 1


def test_gap_of_shed_frame_is_added_to_next_delivered_frame():
    sink = FakeSink((FrameEvent,), blocked=True)
    dispatcher = create_dispatcher(sink)
    for index in range(MAX_PENDING_FRAMES + 1):
        dispatcher.dispatch(create_batch(index, gap=5.0 * (index == MAX_PENDING_FRAMES)))
    sink.unblocked.set()
    batches = [create_batch(100), create_batch(101)]
    for batch in batches:
        dispatcher.wait_for_capacity(lossless=True)
        dispatcher.dispatch(batch)
    dispatcher.close()
    assert [event.frame.gap for event in sink.events[-3:]] == [0, 5, 0]
    assert batches[0][0].frame.gap == 0  # other sinks receive the original


def test_pending_counts_are_superseded():
    sink = FakeSink(blocked=True)
    dispatcher = create_dispatcher(sink)
    for head_count in range(100):
        dispatcher.dispatch([create_counts_event(head_count)])
    sink.unblocked.set()
    dispatcher.close()
    assert [event.counts.head_count for event in sink.events] == [0, 99]


@pytest.mark.parametrize("has_durable_sink", [False, True])
def test_lossless_backpressure_sheds_no_frame(has_durable_sink):
    sink, dispatched_indices = FakeSink(blocked=True), []
    dispatcher = create_dispatcher(sink, durable_sink=FakeSink((CountsEvent,)) if has_durable_sink else None)

    def produce_frames():
        for index in range(50):
            dispatcher.dispatch(create_batch(index))
            dispatched_indices.append(index)
            dispatcher.wait_for_capacity(lossless=True)

    with run_in_background(produce_frames, sink.unblocked.set):
        wait_until(lambda: len(dispatched_indices) >= MAX_PENDING_FRAMES)
        assert len(dispatched_indices) == MAX_PENDING_FRAMES
    dispatcher.close()
    assert [event.frame.index for event in sink.get_events(FrameEvent)] == list(range(50))


def test_full_queue_pauses_producer_and_drops_no_crossing(monkeypatch, caplog):
    monkeypatch.setattr(dispatcher_module, "MAX_PENDING_BATCHES", 20)
    sink, dispatched_indices = FakeSink(blocked=True), []
    dispatcher = create_dispatcher(sink)

    def produce_frames():
        for index in range(50):
            dispatcher.dispatch(create_batch(index))
            dispatched_indices.append(index)
            dispatcher.wait_for_capacity(lossless=False)

    with run_in_background(produce_frames, sink.unblocked.set):
        wait_until(lambda: "counting is paused" in caplog.text)
        assert len(dispatched_indices) == 20
    dispatcher.close()
    assert [event.frame_index for event in sink.get_events(CrossingEvent)] == list(range(50))


def test_durable_sink_finishes_batch_before_other_sinks_receive_it():
    durable_sink, other_sink, batch = FakeSink((CountsEvent,), blocked=True), FakeSink(), create_batch(0)
    durable_event_counts = []
    other_sink.handle_event = lambda _: durable_event_counts.append(len(durable_sink.events))
    dispatcher = create_dispatcher(other_sink, durable_sink=durable_sink)
    dispatcher.dispatch(batch)
    wait_until(durable_sink.entered.is_set)
    assert durable_event_counts == []
    durable_sink.unblocked.set()
    dispatcher.close()
    assert durable_event_counts == [1, 1, 1]


def test_failed_durable_sink_withholds_crossings_but_not_status():
    other_sink = FakeSink()
    dispatcher = create_dispatcher(other_sink, durable_sink=FakeSink((CountsEvent,), error=OSError("disk full")))
    for batch in (create_batch(0), create_batch(1), [ENDED]):
        dispatcher.dispatch(batch)
    with pytest.raises(OSError, match="disk full"):
        dispatcher.close()
    assert other_sink.events == [ENDED]


def test_failed_sink_is_reported_and_blocks_neither_producer_nor_other_sinks():
    error_reported, other_sink = threading.Event(), FakeSink((FrameEvent,))
    dispatcher = create_dispatcher(FakeSink(error=OSError("disk full")), other_sink, on_error=error_reported.set)
    for index in range(50):
        dispatcher.dispatch(create_batch(index))
        dispatcher.wait_for_capacity(lossless=True)
    assert error_reported.is_set()
    with pytest.raises(OSError, match="disk full"):
        dispatcher.close()
    assert len(other_sink.events) == 50
