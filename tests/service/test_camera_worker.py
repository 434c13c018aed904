"""A camera worker's events and snapshots, on a fake stream whose frames and status the test controls."""

import queue
from contextlib import contextmanager
from dataclasses import FrozenInstanceError

import pytest

from edgeheads import Detections
from edgeheads.service import camera_worker, make_config
from edgeheads.service.camera_worker import CameraWorker, FrameRateMeter
from edgeheads.service.dispatcher import MAX_PENDING_FRAMES
from edgeheads.service.events import CountsEvent, CrossingEvent, FrameEvent, StatusEvent, ZoneVisitEvent
from edgeheads.service.sinks.outputs import Outputs
from edgeheads.service.sinks.totals import TotalsStore
from edgeheads.structures.frame import Frame
from tests.service.support import DOOR_LINE, LEFT_ZONE, FakeSink, read_csv_rows
from tests.support.scenes import BACKGROUND, run_in_background
from tests.support.servers import wait_until

LEFT_X, RIGHT_X = 100, 220  # pixels, on either side of `DOOR_LINE`


class FakeStream:
    """Yields the frames that `add_frames` queues, at 1 fps, until it is closed."""

    status, reason, dropped, fps, frame_count = "live", "", 0, 1.0, None

    def __init__(self, live):
        self.live, self.on_status, self._frames, self._index = live, None, queue.SimpleQueue(), 0

    def add_frames(self, *head_positions, gap=0.0):
        for x in head_positions:
            heads = Detections([[x - 10, 70, x + 10, 90]], [0.9], [1])
            self._frames.put(Frame(BACKGROUND, heads, self._index, float(self._index), gap=gap))
            self._index += 1

    def set_status(self, status, reason=""):
        self.status, self.reason = status, reason
        self.on_status(status)

    def open(self):
        return True

    def close(self):
        self._frames.put(None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __iter__(self):
        return iter(self._frames.get, None)


def create_config(lines=(DOOR_LINE,), zones=(LEFT_ZONE,)):
    return make_config({"cameras": [{"name": "a", "source": "/dev/fake", "lines": list(lines), "zones": list(zones)}]})


@pytest.fixture
def run_worker(monkeypatch):
    """Return a context manager that runs a worker in the background, and yields it with its stream."""

    @contextmanager
    def run(*sinks, live=True, totals_store=None, output_paths=()):
        stream, config = FakeStream(live), create_config()

        def create_stream(*_, on_status, **__):
            stream.on_status = on_status
            return stream

        def stop_worker():
            for sink in sinks:
                sink.unblocked.set()
            worker.stop()

        monkeypatch.setattr(camera_worker, "Stream", create_stream)
        (source,) = config.resolve_sources()
        worker = CameraWorker(config.cameras[0], source, Outputs(output_paths, 1e9), totals_store, sinks)
        with run_in_background(lambda: worker.run(None), stop_worker):
            wait_until(lambda: worker.snapshot.status != "connecting")
            yield worker, stream

    return run


def process_frames(worker, stream, *head_positions, gap=0.0):
    expected_count = worker.snapshot.frame_count + len(head_positions)
    stream.add_frames(*head_positions, gap=gap)
    wait_until(lambda: worker.snapshot.frame_count == expected_count)


def get_totals(snapshot):
    return {line.name: (line.in_count, line.out_count) for line in snapshot.counts.lines}


def test_blocked_sink_does_not_stall_live_counting_or_lose_crossings_visits_or_status(run_worker, caplog):
    sink = FakeSink(blocked=True)
    with run_worker(sink) as (worker, stream):
        process_frames(worker, stream, *[LEFT_X, LEFT_X, RIGHT_X, RIGHT_X, RIGHT_X] * 10)
        stream.set_status("lost", "the video stopped")
        assert sink.events == [] and get_totals(worker.snapshot) == {"door": (10, 9)}
    assert [event.direction for event in sink.get_events(CrossingEvent)] == ["in", "out"] * 9 + ["in"]
    visits = [(event.zone.name, event.start_time, event.duration) for event in sink.get_events(ZoneVisitEvent)]
    assert visits == [("left", start_time, 1) for start_time in range(0, 50, 5)]
    assert [event.status for event in sink.get_events(StatusEvent)] == ["connecting", "live", "lost", "ended"]
    assert len(sink.get_events(FrameEvent)) == MAX_PENDING_FRAMES == 50 - worker.snapshot.shed_frame_count
    assert f"skipped {50 - MAX_PENDING_FRAMES} frames" in caplog.text


def test_blocked_sink_pauses_recording_and_receives_every_frame(run_worker):
    sink = FakeSink(blocked=True)
    with run_worker(sink, live=False) as (worker, stream):
        stream.add_frames(*[LEFT_X] * 50)
        wait_until(lambda: worker.snapshot.frame_count >= MAX_PENDING_FRAMES)
        worker.emit_counts()  # would deadlock if the worker held its lock while it waits
        assert worker.snapshot.frame_count == MAX_PENDING_FRAMES
        sink.unblocked.set()
        wait_until(lambda: worker.snapshot.frame_count == 50)
    assert [event.frame.index for event in sink.get_events(FrameEvent)] == list(range(50))


def test_slow_totals_delay_crossings_but_not_counting(run_worker, tmp_path):
    store, sink, save_gate = TotalsStore(tmp_path / "totals.json"), FakeSink(), FakeSink(blocked=True)
    with run_worker(sink, totals_store=store) as (worker, stream):
        assert store.load("a") == {"door": (0, 0)}
        save = store.save
        store.save = lambda *arguments: (save_gate.handle_event(None), save(*arguments))
        try:
            process_frames(worker, stream, *[LEFT_X, RIGHT_X] * 20)
            wait_until(save_gate.entered.is_set)
            assert sink.get_events(CrossingEvent) == []
        finally:
            save_gate.unblocked.set()
    assert len(sink.get_events(CrossingEvent)) == 39 and store.load("a") == {"door": (20, 19)}


def test_sink_failure_ends_worker_that_receives_no_frames(run_worker):
    with pytest.raises(OSError, match="disk full"), run_worker(FakeSink(error=OSError("disk full"))) as (worker, _):
        wait_until(lambda: worker.snapshot.status == "ended")
        has_ended_unprompted = True
    assert has_ended_unprompted


def test_snapshot_is_immutable_and_outage_has_no_head_count(run_worker):
    sink = FakeSink((CountsEvent,))
    with run_worker(sink) as (worker, stream):
        process_frames(worker, stream, LEFT_X)
        earlier = worker.snapshot
        process_frames(worker, stream, RIGHT_X)
        stream.set_status("lost", "the video stopped")
        process_frames(worker, stream, RIGHT_X)  # a frame that was decoded before the outage
        later = worker.snapshot
    assert (earlier.status, earlier.counts.head_count, earlier.frame.index) == ("live", 1, 0)
    assert (get_totals(earlier), earlier.counts.zones[0].count) == ({"door": (0, 0)}, 1)
    assert (later.status, later.reason, later.counts.head_count, later.frame) == ("lost", stream.reason, None, None)
    assert get_totals(later) == {"door": (1, 0)}
    with pytest.raises(FrozenInstanceError):
        earlier.counts.lines[0].in_count = 5


def test_replaced_counters_keep_totals_by_name(run_worker, tmp_path):
    store = TotalsStore(tmp_path / "totals.json")
    store.save("a", {"side": (7, 2)})
    side_line, moved_line = {**DOOR_LINE, "name": "side"}, {"name": "door", "points": [(0.4, 0), (0.4, 1)]}
    with run_worker(totals_store=store) as (worker, stream):
        process_frames(worker, stream, LEFT_X)
        worker.replace_counters(create_config([DOOR_LINE, side_line]).cameras[0])
        process_frames(worker, stream, RIGHT_X)  # only the unchanged line has seen this track on the left
        assert get_totals(worker.snapshot) == {"door": (1, 0), "side": (7, 2)}
        assert worker.zones[0].visits == 0
        process_frames(worker, stream, RIGHT_X, RIGHT_X)
        assert worker.zones[0].visits == 1  # the unchanged zone kept its active visit
        worker.replace_counters(create_config([], []).cameras[0])
        assert worker.snapshot.counts.lines == worker.snapshot.counts.zones == ()
        worker.replace_counters(create_config([moved_line]).cameras[0])
        process_frames(worker, stream, RIGHT_X, LEFT_X)
    assert worker.snapshot.counts.lines[0].points == ((0.4, 0), (0.4, 1))
    assert store.load("a") == {"side": (7, 2), "door": (1, 1)}


def test_replaced_counters_start_new_csv_file(run_worker, tmp_path):
    with run_worker(output_paths=[tmp_path / "a.csv"]) as (worker, stream):
        process_frames(worker, stream, LEFT_X)
        worker.replace_counters(create_config([{**DOOR_LINE, "name": "side"}], []).cameras[0])
        process_frames(worker, stream, LEFT_X)
    ((old_row,), (new_row,)) = read_csv_rows(tmp_path / "a.part000001.csv"), read_csv_rows(tmp_path / "a.csv")
    assert (old_row["door_in"], old_row["id"], new_row["side_in"], new_row["id"]) == ("0", "1", "0", "1")


def test_frame_rate_excludes_outages():
    meter = FrameRateMeter(start_time=100.0)
    frames = [(100.1, 0), (100.2, 0), (160.2, 60), (160.3, 0)]
    assert [meter.add_frame(now, outage_seconds) for now, outage_seconds in frames] == pytest.approx([10] * 4)


@pytest.mark.parametrize(("live", "expected_fps"), [(True, 2 / 2), (False, 3 / 62)])
def test_snapshot_frame_rate_excludes_gaps_of_live_source_only(run_worker, monkeypatch, live, expected_fps):
    class FakeClock:
        monotonic = iter([0.0, 1.0, 61.0, 62.0]).__next__

    monkeypatch.setattr(camera_worker, "time", FakeClock)
    with run_worker(live=live) as (worker, stream):
        for gap in (0.0, 60.0, 0.0):
            process_frames(worker, stream, LEFT_X, gap=gap)
    assert worker.snapshot.fps == pytest.approx(expected_fps)
