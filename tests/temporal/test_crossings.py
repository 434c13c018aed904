"""The tracker and the line counter together."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from edgeheads import Detections, Frame, LineCounter
from edgeheads.evaluation.crossings import LineCrossing, score_crossings
from edgeheads.synthesis.clips import DOOR_LINE, derive_door_crossings, synthesize_clip
from edgeheads.synthesis.textures import create_texture_library
from edgeheads.temporal import TrackerConfig
from tests.support.scenes import HEAD_SIZE, render_frame
from tests.temporal.scenes import (
    collect_ids,
    get_frame_times,
    get_walker_center,
    make_detections,
    make_step,
    parametrize_fps,
    run_tracker,
)


def count_crossings(steps, config=None, line=((0.5, 0), (0.5, 1))):
    """Return the crossings of a line, which by default is at x = 160, and the reported track IDs."""
    counter, results = LineCounter(*line), run_tracker(steps, config)
    frames = (Frame(step[0], heads, 0, step[2]) for step, heads in zip(steps, results, strict=True))
    return [crossing for frame in frames for crossing in counter.update(frame)], collect_ids(results)


def make_wall_steps(get_x, fps, seconds):
    """A head is hidden by a wall that spans x = 135 to 200."""
    steps = []
    for time in get_frame_times(seconds, fps):
        image, detections, _ = make_step(time, (get_x(time), 80), is_missed=135 < get_x(time) < 200)
        image[:, 135:200] = 90
        steps.append((image, detections, time))
    return steps


@parametrize_fps
def test_turning_back_behind_wall_is_not_counted(fps):
    steps = make_wall_steps(lambda time: min(64 + 48 * time, 148, 148 - 48 * (time - 3)), fps, 4.5)
    assert count_crossings(steps)[0] == []


@parametrize_fps
def test_crossing_behind_wall_is_counted_on_far_side(fps):
    [crossing], _ = count_crossings(make_wall_steps(lambda time: get_walker_center(time)[0], fps, 4))
    assert crossing.direction == "in" and get_walker_center(crossing.time)[0] >= 200


@parametrize_fps
def test_track_that_is_confirmed_after_line_is_counted(fps):
    steps = []
    for time in get_frame_times(3, fps):
        score = 0.9 if time > 2.3 else 0.3 if time < 1.5 + 1 / fps else 0.04
        steps.append(make_step(time, get_walker_center(time), score=score, is_missed=time < 1.5))
    config = TrackerConfig(motion_odds_ratio=1)
    assert not any(len(heads) for heads in run_tracker(steps[: 2 * fps], config))
    assert [crossing.direction for crossing in count_crossings(steps, config)[0]] == ["in"]


@parametrize_fps
@pytest.mark.parametrize("offset", [(0, 40), (0, -40), (-40, 0), (30, 30)], ids=["below", "above", "behind", "ahead"])
def test_bag_beside_head_is_not_counted(fps, offset):
    steps = []
    for time in get_frame_times(4, fps):
        centers = get_walker_center(time), np.add(get_walker_center(time), offset)
        steps.append((render_frame(*centers), make_detections(*centers, score=(0.85, 0.35)), time))
    assert len(count_crossings(steps)[0]) == 1


@parametrize_fps
def test_two_people_side_by_side_are_both_counted(fps):
    steps = []
    for time in get_frame_times(4, fps):
        centers = get_walker_center(time), np.add(get_walker_center(time), (0, 44))
        steps.append((render_frame(*centers), make_detections(*centers, score=(0.9, 0.72)), time))
    assert len(count_crossings(steps)[0]) == 2


def test_track_that_breaks_on_line_is_rejoined():
    steps = []
    for time in get_frame_times(4, 12):
        center = np.add(get_walker_center(time), (10, 14) if time > 1.9 else 0)
        image = render_frame(center)
        if time > 1.9:  # the person turns: other clothes show, and the box is larger
            image[int(center[1]) + 12 :, int(center[0]) - 16 : int(center[0]) + 16] = 255
        steps.append((image, make_detections(center, score=0.5, size=HEAD_SIZE * (1.35 if time > 1.9 else 1)), time))
    config = TrackerConfig(max_association_cost=14)  # a gate that this change exceeds
    assert count_crossings(steps, replace(config, rejoin_seconds=1e-6)) == ([], {1, 2})
    crossings, track_ids = count_crossings(steps, config)
    assert len(crossings) == 1 and track_ids == {1}


def switch_to_infrared(image):
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) // 2, cv2.COLOR_GRAY2BGR)


@pytest.mark.parametrize("fps", [6, 15])
@pytest.mark.parametrize("darken", [lambda image: image // 4, switch_to_infrared], ids=["dim", "infrared"])
def test_changes_of_light_keep_every_id_and_count(fps, darken):
    frames = list(synthesize_clip(np.random.default_rng(4), create_texture_library(), "sparse", 12, fps))
    constant, changing = (
        [
            (
                darken(frame.image) if is_changing and int(frame.time) % 2 else frame.image,
                Detections(frame.boxes[frame.is_clear], np.full(frame.is_clear.sum(), 0.6)),
                frame.time,
            )
            for frame in frames
        ]
        for is_changing in (False, True)
    )
    crossings, track_ids = count_crossings(changing, line=DOOR_LINE)
    assert track_ids == count_crossings(constant, line=DOOR_LINE)[1]
    truth = derive_door_crossings(frames)
    counted = [LineCrossing(crossing.time, "door", crossing.direction) for crossing in crossings]
    assert len(truth) >= 3 and score_crossings(counted, truth).f1 == 1


def test_seated_person_keeps_id_while_occluded_by_confident_head():
    seat, steps = (160, 80), []
    for time in get_frame_times(4, 12):
        walker = get_walker_center(time)
        is_occluded = abs(walker[0] - seat[0]) < HEAD_SIZE / 2
        detections = make_detections(walker) if is_occluded else make_detections(walker, seat, score=(0.9, 0.45))
        steps.append((render_frame(seat, walker), detections, time))
    assert collect_ids(run_tracker(steps)) == {1, 2}


def test_new_counter_takes_no_side_from_predicted_position():
    counter, image = LineCounter((0.5, 0), (0.5, 1)), render_frame()
    for time, (x, is_detected) in enumerate([(200, False), (100, True)]):
        heads = Detections([[x - 12, 68, x + 12, 92]], [0.9], [1], [is_detected])
        assert counter.update(Frame(image, heads, time, time)) == []
