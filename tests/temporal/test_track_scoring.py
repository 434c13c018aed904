import math

import numpy as np
import pytest

from edgeheads import TemporalConsistency
from tests.support.scenes import BACKGROUND, render_frame
from tests.temporal.scenes import (
    CONF,
    NO_DETECTIONS,
    SEAT,
    collect_ids,
    get_frame_times,
    is_single_head_at,
    make_detections,
    make_step,
    parametrize_fps,
    run_tracker,
)


@parametrize_fps
def test_transient_false_positive_is_suppressed_but_covered(fps):
    tracker = TemporalConsistency(CONF)
    for index, t in enumerate(get_frame_times(3, fps)):
        is_detected = index == fps
        assert not tracker.update(
            BACKGROUND, make_detections((200, 100), score=0.8) if is_detected else NO_DETECTIONS, t
        )
        if is_detected:
            assert is_single_head_at(tracker.covered, (200, 100)) and tracker.covered.ids.tolist() == [-1]
    assert not tracker.covered


def test_scattered_false_positives_are_suppressed():
    rng = np.random.default_rng(0)
    results = run_tracker(
        (render_frame(SEAT), make_detections(SEAT, rng.uniform((120, 20), (300, 220)), score=(0.9, 0.55)), t)
        for t in get_frame_times(8, 25)
    )
    assert sum(len(heads) - 1 for heads in results) < 0.2 * len(results)
    assert all(is_single_head_at(heads[0], SEAT) for heads in results)


@parametrize_fps
def test_new_head_is_reported_within_half_a_second(fps):
    results = run_tracker(make_step(t, SEAT, score=0.6) if t >= 1 else make_step(t) for t in get_frame_times(2, fps))
    assert all(len(heads) == 1 for heads in results[math.ceil(1.5 * fps) :])


@parametrize_fps
def test_low_score_detections_sustain_track_but_start_none(fps):
    results = run_tracker(
        (render_frame(SEAT), make_detections(SEAT, (200, 100), score=(0.9 if t < 2 else 0.15, 0.15)), t)
        for t in get_frame_times(3, fps)
    )
    assert all(is_single_head_at(heads, SEAT) and heads.detected.all() for heads in results)


@parametrize_fps
def test_missing_head_expires_and_its_id_is_not_reused(fps):
    tracker = TemporalConsistency(CONF)
    for t in get_frame_times(2, fps):
        tracker.update(*make_step(t, SEAT))
    assert not [tracker.update(*make_step(2 + t)) for t in get_frame_times(2.5, fps)][-1]
    for t in get_frame_times(8, fps):
        tracker.update(*make_step(4.5 + t))
    assert not tracker.covered
    assert collect_ids(tracker.update(*make_step(13 + t, SEAT)) for t in get_frame_times(1, fps)) == {2}


@pytest.mark.parametrize("score", [0.9, CONF + 0.02])
def test_stationary_head_keeps_detection_score(score):
    results = run_tracker(make_step(t, SEAT, score=score) for t in get_frame_times(120, 5))
    assert all(heads.ids.tolist() == [1] and heads.scores[0] == pytest.approx(score, abs=0.01) for heads in results)


@parametrize_fps
def test_intermittent_detections_give_continuous_track(fps):
    steps = (make_step(t, SEAT, is_missed=index % 3 == 2) for index, t in enumerate(get_frame_times(4, fps)))
    assert all(heads.ids.tolist() == [1] for heads in run_tracker(steps))
