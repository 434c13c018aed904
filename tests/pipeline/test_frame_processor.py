"""`FrameProcessor`, without a reader."""

from dataclasses import replace

import cv2
import pytest

from edgeheads import Detections
from edgeheads.pipeline.frame_processor import FrameProcessor
from edgeheads.pipeline.options import StreamOptions
from edgeheads.structures.frame import DecodedFrame
from tests.support.scenes import BACKGROUND, FakeDetector, render_crossing


def create_decoded_frames():
    return [DecodedFrame(image, index, index / 20) for index, image in enumerate(render_crossing())]


def test_processor_matches_stream():
    processor = FrameProcessor(FakeDetector())
    for decoded, expected in zip(
        create_decoded_frames(), FakeDetector().stream(render_crossing(), fps=20), strict=True
    ):
        [frame] = processor.process(decoded)
        assert (frame.heads, frame.covered) == (expected.heads, expected.covered)
        assert (frame.index, frame.time, frame.timestamp) == (decoded.index, decoded.time, decoded.timestamp)
        assert frame.image is decoded.image
    assert processor.flush() == []


def test_flush_returns_frames_delayed_by_lookahead():
    processor = FrameProcessor(FakeDetector(), StreamOptions(lookahead=0.48))
    indices = [frame.index for decoded in create_decoded_frames() for frame in processor.process(decoded)]
    assert indices == list(range(30))
    assert [frame.index for frame in processor.flush()] == list(range(30, 40))


@pytest.mark.parametrize("discontinuity", ["gap", "resolution"])
def test_discontinuity_resets_tracks_and_detection_schedule(discontinuity):
    detector, decoded_frames = FakeDetector(), create_decoded_frames()
    if discontinuity == "gap":
        decoded_frames[20] = replace(decoded_frames[20], gap=0.05)
    else:
        decoded_frames[20:] = [replace(item, image=cv2.resize(item.image, (336, 252))) for item in decoded_frames[20:]]
    processor = FrameProcessor(detector, StreamOptions(detect_every=3))
    frames, call_counts = [], []
    for decoded in decoded_frames:
        frames += processor.process(decoded)
        call_counts.append(detector.call_count)
    assert call_counts[17:24] == [6, 7, 7, 8, 8, 8, 9]
    assert (set(frames[19].heads.ids), set(frames[39].heads.ids)) == ({1, 2}, {3, 4})


def test_untracked_frame_covers_detections_down_to_half_of_conf():
    class ThresholdingDetector(FakeDetector):
        def __call__(self, image, conf=None):
            heads = Detections([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]], [0.41, 0.21, 0.19])
            return heads[heads.scores >= conf]

    processor = FrameProcessor(ThresholdingDetector(), StreamOptions(temporal=False))
    [frame] = processor.process(DecodedFrame(BACKGROUND, 0, 0.0))
    assert (len(frame.heads), len(frame.covered)) == (1, 2)
