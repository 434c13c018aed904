"""The regions that `Frame.blur` covers in a stream."""

import pickle

import numpy as np
import pytest

from edgeheads.pipeline.blur_regions import DetectionHistory, extrapolate_boxes
from tests.support.scenes import BACKGROUND, FakeDetector, render_frame


def is_blurred(frame, x, y):
    window = np.s_[y - 10 : y + 10, x - 10 : x + 10]
    return (frame.blur()[window] != frame.image[window]).any(2).mean() > 0.9


@pytest.mark.parametrize("detect_every", [1, 5])
def test_head_in_one_skipped_frame_is_blurred(detect_every):
    images = [BACKGROUND] * 7 + [render_frame((100, 100))] + [BACKGROUND] * 2
    detector = FakeDetector()
    frames = list(detector.stream(images, fps=20, detect_every=detect_every))
    assert detector.call_count == 10 // detect_every
    assert is_blurred(frames[7], 100, 100)
    assert is_blurred(pickle.loads(pickle.dumps(frames[7])), 100, 100)
    assert not is_blurred(frames[6], 100, 100)


@pytest.mark.parametrize("lookahead", [0, 1])
def test_lookahead_blurs_path_before_first_detection(lookahead):
    images = [BACKGROUND] * 20 + [render_frame((150 + 5 * index, 100)) for index in range(10)]
    frames = list(FakeDetector().stream(images, fps=20, lookahead=lookahead))
    assert [is_blurred(frames[20 - age], 150 - 5 * age, 100) for age in (1, 2, 9)] == [bool(lookahead)] * 3
    assert not is_blurred(frames[5], 75, 100)


@pytest.mark.parametrize(("frame_index", "expected"), [(5, [0, 50, 20, 70]), (25, [80, 50, 100, 70])])
def test_chain_is_extended_to_frame_edge_at_both_ends(frame_index, expected):
    history = DetectionHistory()
    for index in range(10, 21):
        left = 15 + 5 * (index - 10)
        history.add_detections(index, index / 20, np.float32([[left, 50, left + 20, 70]]))
    assert extrapolate_boxes(tuple(history.samples), frame_index, frame_index / 20, (100, 200)).tolist() == [expected]


def test_history_is_bounded():
    history = DetectionHistory()
    for index in range(200):
        history.add_detections(index, index / 20, np.float32([[0, 0, 9, 9]]))
        history.discard_expired(index, index / 20)
    assert len(history.samples) <= 16
