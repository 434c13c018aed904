"""`Stream`: options, blur coverage and lifetime. The readers are tested in tests/video."""

import gc
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import cv2
import numpy as np
import pytest

from edgeheads import Detections, InputError
from tests.support.scenes import BACKGROUND, FakeDetector, render_crossing, render_frame, write_video
from tests.video.helpers import count_crossings, list_reader_threads


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "crossing.mp4", render_crossing())


def measure_sharpness(image):
    return np.abs(cv2.Laplacian(image, cv2.CV_32F)).max()


def test_file_yields_every_frame_with_its_time(clip):
    statuses = []
    stream = FakeDetector().stream(clip, on_status=statuses.append)
    frames = list(stream)
    assert [frame.index for frame in frames] == list(range(40))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(40) / 20)
    assert frames[0].timestamp.utcoffset() == timedelta(0)
    assert not any(frame.gap for frame in frames)
    assert (stream.dropped, stream.live, stream.fps, stream.frame_count) == (0, False, 20, 40)
    assert statuses == ["connecting", "live", "ended"]
    assert count_crossings(frames) == (1, 0)
    for frame, expected_image in zip(frames, render_crossing(), strict=True):
        assert np.abs(frame.image.astype(int) - expected_image).mean() < 4


@pytest.mark.parametrize("options", [{"detect_every": 3}, {"lookahead": 0.5}, {"lookahead": 5, "detect_every": 2}])
def test_detect_every_and_lookahead_keep_every_frame_in_order(clip, options):
    detector = FakeDetector()
    frames = list(detector.stream(clip, **options))
    detect_every = options.get("detect_every", 1)
    assert [frame.index for frame in frames] == list(range(40))
    assert detector.call_count == len(range(0, 40, detect_every))
    expected_flags = [[index % detect_every == 0] * 2 for index in range(12, 40)]
    assert [frame.heads.detected.tolist() for frame in frames[12:]] == expected_flags
    assert count_crossings(frames) == (1, 0)


def test_crossing_is_counted_at_half_frame_rate():
    assert count_crossings(FakeDetector().stream(render_crossing()[::2], fps=10)) == (1, 0)


def test_heads_have_no_ids_without_tracking(clip):
    assert all(frame.heads.ids.tolist() == [-1, -1] for frame in FakeDetector().stream(clip, temporal=False))


def test_stationary_head_keeps_its_track():
    frames = list(FakeDetector().stream([render_frame((40, 190))] * 600, fps=5))
    assert len(frames) == 600
    assert len({tuple(frame.heads.ids) for frame in frames[3:]}) == 1 and len(frames[-1].heads) == 1


def test_excluded_head_is_not_reported_but_is_blurred(clip):
    frames = list(FakeDetector().stream(clip, exclude=[[(0, 0.6), (0.3, 0.6), (0.3, 1), (0, 1)]]))
    assert all(len(frame.heads) == 1 and frame.heads.centres[0, 1] < 100 for frame in frames[5:])
    head_region = np.s_[170:210, 20:60]
    assert measure_sharpness(frames[-1].blur()[head_region]) < measure_sharpness(frames[-1].image[head_region]) / 2


class LowScoreDetector(FakeDetector):
    """Scores every head below `temporal_conf`, and misses all heads in three consecutive frames."""

    def __call__(self, image, conf=None):
        heads = super().__call__(image)
        return Detections.empty() if self.call_count in (12, 13, 14) else Detections(heads.xyxy, heads.scores / 3)


@pytest.mark.parametrize("is_moving", [False, True])
def test_blur_covers_unreported_heads_including_missed_frames(is_moving):
    """Motion rescoring reports a moving head from its second frame. A stationary head is never reported."""
    images = render_crossing() if is_moving else [render_frame((80, 80), (40, 190))] * 40
    frames = list(LowScoreDetector().stream(images, fps=20))
    assert [len(frame.heads) for frame in frames] == [0] + [int(is_moving)] * 39
    assert all(measure_sharpness(frame.blur()) < measure_sharpness(frame.image) / 2 for frame in frames)


def test_concurrent_streams_of_one_detector_are_independent(clip):
    detector = FakeDetector()

    def collect_heads(_):
        return [frame.heads for frame in detector.stream(clip)]

    expected = collect_heads(0)
    with ThreadPoolExecutor(4) as executor:
        assert all(heads == expected for heads in executor.map(collect_heads, range(4)))


def test_leaving_loop_stops_reader_thread(clip):
    stream = FakeDetector().stream(clip)
    for _ in stream:
        assert list_reader_threads()
        break
    assert (stream.status, list_reader_threads()) == ("ended", [])
    with pytest.raises(InputError, match="once"):
        list(stream)


def test_garbage_collection_stops_reader_thread(clip):
    FakeDetector().stream(clip)
    gc.collect()
    assert not list_reader_threads()


def test_close_ends_iteration(clip):
    with FakeDetector().stream(clip, lookahead=0.5) as stream:
        assert [stream.close() for _ in stream] == [None]


def test_open_is_idempotent_and_does_not_reopen_closed_stream(clip):
    statuses = []
    with FakeDetector().stream(clip, temporal=False, on_status=statuses.append) as stream:
        assert stream.open() and len(list_reader_threads()) == 1
    assert not stream.open() and list(stream) == []
    assert statuses == ["connecting", "live", "ended"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fps": 0}, "fps"),
        ({"fps": 1, "detect_every": 0}, "detect_every"),
        ({"fps": 1, "lookahead": float("nan")}, "lookahead"),
        ({"fps": 1, "temporal": False, "detect_every": 2}, "temporal"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        FakeDetector().stream([BACKGROUND], **options)
