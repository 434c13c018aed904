import pytest

from edgeheads.temporal import Lookahead
from tests.support.scenes import HEAD_SIZE, HEIGHT, WIDTH, render_frame
from tests.temporal.scenes import (
    CONF,
    NO_DETECTIONS,
    SEAT,
    get_frame_times,
    get_walker_center,
    is_single_head_at,
    make_detections,
    make_step,
    run_tracker,
)

LEFT_HALF, RIGHT_HALF = [0, 0, WIDTH / 2, HEIGHT], [WIDTH / 2, 0, WIDTH, HEIGHT]
RIGHT_SEAT = (240, 60)


def make_initial_steps(fps, *centers):
    """Return the first two seconds of a scene, in which the whole frame is observed."""
    return [make_step(t, *centers) for t in get_frame_times(2, fps)]


@pytest.mark.parametrize("regions", [[RIGHT_HALF], []], ids=["other half", "no region"])
@pytest.mark.parametrize("fps", [5, 30])
def test_stationary_head_outside_regions_keeps_id_and_score(fps, regions):
    steps = make_initial_steps(fps, SEAT)
    steps += [(*make_step(2 + t, SEAT, is_missed=True), regions) for t in get_frame_times(30, fps)]
    results = run_tracker([*steps, make_step(32, SEAT)])
    for heads in results:
        assert is_single_head_at(heads, SEAT) and heads.ids.tolist() == [1]
        assert heads.scores[0] == pytest.approx(0.9)
    assert [heads.detected[0] for heads in results] == [True] * 2 * fps + [False] * 30 * fps + [True]


@pytest.mark.parametrize("fps", [5, 30])
def test_missed_head_inside_regions_expires_as_in_whole_frame(fps):
    initial_steps = make_initial_steps(fps, SEAT, RIGHT_SEAT)
    later_steps = [make_step(2 + t, SEAT, RIGHT_SEAT, is_missed=True) for t in get_frame_times(6, fps)]
    results = run_tracker(initial_steps + [(*step, [[0, 0, 9, 9], RIGHT_HALF]) for step in later_steps])
    whole_frame_results = run_tracker(initial_steps + later_steps)
    for heads, expected in zip(results, whole_frame_results, strict=True):
        assert heads[heads.ids == 2] == expected[expected.ids == 2]
    assert results[-1].ids.tolist() == [1] and not whole_frame_results[-1]


def test_regions_covering_frame_equal_whole_frame_observation():
    steps = [make_step(t, get_walker_center(t), SEAT, is_missed=1 < t < 1.5) for t in get_frame_times(4, 20)]
    assert run_tracker((*step, [LEFT_HALF, RIGHT_HALF]) for step in steps) == run_tracker(steps)


def test_miss_represents_time_since_last_observation_of_that_track():
    """A track that is observed once per second decays as it would with the detector skipping the other frames."""
    regional_steps, skipping_steps = make_initial_steps(10, SEAT), make_initial_steps(10, SEAT)
    for index, t in enumerate(get_frame_times(5, 10)):
        image, is_observed = render_frame(SEAT), index % 10 == 9
        regional_steps.append((image, NO_DETECTIONS, 2 + t, [LEFT_HALF if is_observed else RIGHT_HALF]))
        skipping_steps.append((image, NO_DETECTIONS if is_observed else None, 2 + t))
    results = run_tracker(regional_steps)
    assert results == run_tracker(skipping_steps)
    assert results[30].scores[0] < 0.8 and not results[-1]


def test_unobserved_track_does_not_take_detection_of_new_head():
    new_center, region = (SEAT[0] + 2 * HEAD_SIZE, SEAT[1]), [SEAT[0] + HEAD_SIZE, 0, WIDTH, HEIGHT]
    steps = make_initial_steps(10, SEAT)
    steps += [(*make_step(2 + t, SEAT, is_missed=True), [region]) for t in get_frame_times(3, 10)]
    steps += [
        (render_frame(SEAT, new_center), make_detections(new_center), 5 + t, [region]) for t in get_frame_times(1, 10)
    ]
    heads = run_tracker(steps)[-1]
    assert is_single_head_at(heads[heads.ids == 1], SEAT) and is_single_head_at(heads[heads.ids == 2], new_center)


def test_head_extending_into_region_is_matched_and_not_duplicated():
    region = [SEAT[0] + 2, 0, WIDTH, HEIGHT]
    steps = [(*make_step(2 + t, SEAT, score=0.6), [region]) for t in get_frame_times(2, 10)]
    results = run_tracker(make_initial_steps(10, SEAT) + steps)
    assert all(heads.ids.tolist() == [1] and heads.detected.all() for heads in results)
    assert results[-1].scores[0] < 0.8


@pytest.mark.parametrize("detect_every", [1, 3])
def test_lookahead_decays_only_tracks_inside_regions(detect_every):
    tracker, results = Lookahead(1, CONF), []
    for step in make_initial_steps(10, SEAT, RIGHT_SEAT):
        results += tracker.push(*step, None)
    for index, t in enumerate(get_frame_times(5, 10), 1):
        detections, regions = (None, None) if index % detect_every else (NO_DETECTIONS, [RIGHT_HALF])
        results += tracker.push(render_frame(SEAT, RIGHT_SEAT), detections, 2 + t, None, regions)
    results = [heads for _, heads, _ in results + tracker.flush()]
    assert all(heads[heads.ids == 1].scores.tolist() == pytest.approx([0.9]) for heads in results)
    assert results[19].ids.tolist() == [1, 2] and results[22].ids.tolist() == [1]
