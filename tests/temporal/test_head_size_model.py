import numpy as np
import pytest

from edgeheads import Detections
from edgeheads.temporal import TrackerConfig
from tests.support.scenes import HEAD_SIZE, render_frame
from tests.temporal.scenes import CONF, get_frame_times, make_detections, run_tracker

FPS = 10
WITHOUT_SIZE_MODEL = TrackerConfig(size_evidence_weight=0)


def make_passes(*passes):
    """Yield the steps of boxes that cross the frame one after another, each given as (y, size, score, is_walking)."""
    start_time = 0
    for y, size, score, is_walking in passes:
        for time in get_frame_times(3, FPS):
            center = (50 + 3 * HEAD_SIZE * time * is_walking, y)
            yield render_frame(center), make_detections(center, score=score, size=size), start_time + time
        for time in get_frame_times(4, FPS):
            yield render_frame(), Detections.empty(), start_time + 3 + time
        start_time += 7


def get_final_score(last_pass, config=None):
    """Return the score at the end of `last_pass`, after people of size 18 at the top and 30 at the bottom, or 0."""
    walkers = [(60, 18, 0.9, True), (180, 30, 0.9, True), (120, 23, 0.9, True)] * 2
    heads = run_tracker(list(make_passes(*walkers, last_pass)), config)[-4 * FPS - 1]
    return float(np.max(heads.scores, initial=0))


@pytest.mark.parametrize(("y", "size"), [(60, 44), (180, 13)], ids=["torso", "hand"])
def test_moving_box_of_wrong_size_is_rejected(y, size):
    assert get_final_score((y, size, 0.35, True), WITHOUT_SIZE_MODEL) > CONF
    assert get_final_score((y, size, 0.35, True)) == 0


def test_expected_size_depends_on_position():
    assert get_final_score((180, 30, 0.3, True)) > CONF
    assert get_final_score((180, 16, 0.3, True)) == 0 < get_final_score((60, 16, 0.3, True))


def test_low_score_detection_of_expected_size_starts_track():
    assert get_final_score((120, 23, 0.22, True), WITHOUT_SIZE_MODEL) == 0
    assert get_final_score((120, 23, 0.22, True)) > CONF


def test_confident_child_is_reported():
    assert get_final_score((180, 15, 0.7, True)) > CONF


def test_seated_head_keeps_its_score_at_any_size():
    assert get_final_score((180, 15, 0.45, False)) == pytest.approx(0.45, abs=0.01)
