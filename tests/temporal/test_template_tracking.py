import math

import numpy as np
import pytest

from tests.support.scenes import render_frame
from tests.temporal.scenes import (
    collect_ids,
    get_frame_times,
    get_walker_center,
    is_single_head_at,
    make_detections,
    make_step,
    parametrize_fps,
    run_tracker,
)


@parametrize_fps
def test_missed_head_is_localized_along_curved_path(fps):
    def get_center(t):
        return get_walker_center(t)[0], 80 + 60 * max(t - 2, 0) ** 2

    times = get_frame_times(3, fps)
    results = run_tracker(make_step(t, get_center(t), is_missed=2 <= t < 2.7) for t in times)
    assert collect_ids(results) == {1}
    for t, heads in zip(times, results, strict=True):
        assert is_single_head_at(heads, get_center(t), tolerance=3) and heads.detected.tolist() == [not 2 <= t < 2.7]


@pytest.mark.parametrize(("fps", "detect_every"), [(10, 2), (30, 3), (60, 10)])
def test_skipped_frames_propagate_tracks_with_their_scores(fps, detect_every):
    def get_center(t):
        return 160 + 30 * math.sin(2 * t), 120 + 30 * math.cos(2 * t)

    times = get_frame_times(3, fps)
    results = run_tracker(
        (render_frame(get_center(t)), None if index % detect_every else make_detections(get_center(t)), t)
        for index, t in enumerate(times)
    )
    for index, heads in enumerate(results):
        assert is_single_head_at(heads, get_center(times[index]), tolerance=3) and heads.scores[0] > 0.85
        assert heads.detected.tolist() == [index % detect_every == 0] and heads.ids.tolist() == [1]


def test_missed_head_stays_localized_when_frames_are_timestamped_in_bursts():
    times = get_frame_times(3, 20)
    arrival_times = np.repeat(times[1::2], 2)
    results = run_tracker(
        make_step(arrival_time, get_walker_center(t), is_missed=t > 2.4)
        for t, arrival_time in zip(times, arrival_times, strict=True)
    )
    for t, heads in zip(times, results, strict=True):
        assert is_single_head_at(heads, get_walker_center(t), tolerance=2)
