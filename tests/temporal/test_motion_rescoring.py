import cv2
import numpy as np
import pytest

from tests.support.scenes import HEAD_SIZE, render_frame
from tests.temporal.scenes import (
    SEAT,
    get_frame_times,
    get_walker_center,
    is_single_head_at,
    make_detections,
    make_step,
    parametrize_fps,
    run_tracker,
)


@parametrize_fps
def test_track_motion_raises_low_score_above_threshold(fps):
    times = get_frame_times(2, fps)
    results = run_tracker(make_step(t, get_walker_center(t), SEAT, score=0.33) for t in times)
    assert is_single_head_at(results[-1], get_walker_center(times[-1]))


@parametrize_fps
def test_camera_pan_does_not_raise_static_false_positive_score(fps):
    scene = cv2.resize(render_frame(SEAT), None, fx=2, fy=2)

    def make_panned_step(t):
        x = round(40 * t)
        return scene[:, x : x + 540], make_detections((120 - x, 360), score=0.33, size=2 * HEAD_SIZE), t

    assert not any(run_tracker(map(make_panned_step, get_frame_times(2, fps))))


@pytest.mark.parametrize(
    ("is_moving", "lower_box_score", "expected_count"), [(True, 0.5, 1), (True, 0.88, 2), (False, 0.5, 2)]
)
def test_only_lower_scoring_box_moving_below_head_is_suppressed(is_moving, lower_box_score, expected_count):
    def make_stacked_step(t):
        x, y = get_walker_center(t if is_moving else 0)
        return make_step(t, (x, y), (x, y + 50), score=(0.9, lower_box_score))

    assert len(run_tracker(map(make_stacked_step, get_frame_times(3, 10)))[-1]) == expected_count


def test_heads_below_higher_scoring_heads_are_kept_in_crowd():
    grid = np.stack(np.meshgrid(range(30, 190, 40), range(40, 200, 40)), axis=-1).reshape(-1, 2)
    scores = np.where(grid[:, 1] % 80, 0.9, 0.5)
    results = run_tracker(make_step(t, *(grid + (40 * t, 0)), score=scores) for t in get_frame_times(3, 10))
    assert len(results[-1]) == len(grid)
