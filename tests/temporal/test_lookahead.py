import math

import numpy as np
import pytest

from edgeheads import InputError
from edgeheads.temporal import Lookahead
from tests.support.scenes import BACKGROUND, render_frame
from tests.temporal.scenes import (
    CONF,
    NO_DETECTIONS,
    SEAT,
    get_frame_times,
    get_walker_center,
    is_single_head_at,
    make_detections,
    make_step,
    parametrize_fps,
    render_other_scene,
    run_tracker,
)


def run_lookahead(steps, seconds):
    tracker = Lookahead(seconds, CONF)
    results = [result for step in steps for result in tracker.push(*step, None)]
    return [heads for _, heads, _ in results + tracker.flush()]


def test_each_frame_is_returned_once_in_order_after_delay():
    tracker, times = Lookahead(0.5), (0, 0.25, 0.5, 0.625, 2, 2.25)
    batches = [[payload for payload, *_ in tracker.push(*make_step(t), t)] for t in times]
    assert batches == [[], [], [0], [], [0.25, 0.5, 0.625], []]
    assert [payload for payload, *_ in tracker.flush()] == [2, 2.25] and tracker.flush() == []


def test_zero_delay_equals_causal_tracker():
    steps = [make_step(t, get_walker_center(t), is_missed=1 < t < 1.5) for t in get_frame_times(2, 10)]
    assert run_lookahead(steps, 0) == run_tracker(steps)


@parametrize_fps
def test_head_is_reported_exactly_from_first_to_last_detection(fps):
    times = get_frame_times(6, fps)
    steps = [make_step(t, SEAT, score=0.7) if 1 <= t < 3 else make_step(t) for t in times]
    causal_counts, delayed_counts = ([len(heads) for heads in run_lookahead(steps, seconds)] for seconds in (0, 1))
    assert delayed_counts == [1 <= t < 3 for t in times]
    assert not causal_counts[fps] and causal_counts[3 * fps]


@parametrize_fps
def test_transient_false_positive_stays_suppressed(fps):
    steps = (
        (BACKGROUND, make_detections(SEAT, score=0.8) if index == fps else NO_DETECTIONS, t)
        for index, t in enumerate(get_frame_times(3, fps))
    )
    assert not any(run_lookahead(steps, 1))


@parametrize_fps
def test_occluded_head_is_interpolated_along_actual_path(fps):
    def get_center(t):
        return get_walker_center(t)[0], 80 + 25 * max(t - 2, 0)

    def compute_max_error(results):
        return max(np.abs(heads.centres - get_center(t)).max() for t, heads in zip(times, results, strict=True))

    times = get_frame_times(4, fps)
    steps = [make_step(t) if 2 < t < 2.8 else make_step(t, get_center(t)) for t in times]
    assert compute_max_error(run_lookahead(steps, 1)) < 4
    assert compute_max_error(run_lookahead(steps, 0)) > 10


@pytest.mark.parametrize("ending", ["scene cut", "end of video"])
@pytest.mark.parametrize("gap_detections", [None, NO_DETECTIONS], ids=["skipped", "missed"])
def test_scene_cut_or_end_of_video_does_not_suppress_earlier_heads(ending, gap_detections):
    steps = [
        (render_frame(SEAT), gap_detections if index % 3 else make_detections(SEAT), index / 30) for index in range(60)
    ]
    if ending == "scene cut":
        steps += [(render_other_scene(), NO_DETECTIONS, 2 + t) for t in get_frame_times(2, 30)]
    results = run_lookahead(steps, 1)
    assert all(is_single_head_at(heads, SEAT) for heads in results[:60]) and not any(results[60:])


def test_flush_ends_tracks_without_reusing_ids():
    tracker, track_ids = Lookahead(1, CONF), []
    for _ in range(2):
        tracker.push(*make_step(0, SEAT), None)
        track_ids += tracker.flush()[0][1].ids.tolist()
    assert track_ids == [1, 2]


@pytest.mark.parametrize("seconds", [-1, math.inf, math.nan, "1"])
def test_invalid_delay_is_rejected(seconds):
    with pytest.raises(InputError, match="lookahead must be"):
        Lookahead(seconds)
