import cv2
import numpy as np
import pytest

from tests.support.scenes import BACKGROUND, HEAD_SIZE, HEAD_TEXTURE, render_frame
from tests.temporal.scenes import (
    NO_DETECTIONS,
    SEAT,
    collect_ids,
    get_frame_times,
    is_single_head_at,
    make_detections,
    make_step,
    parametrize_fps,
    render_other_scene,
    run_tracker,
)


@parametrize_fps
def test_scene_cut_ends_all_tracks_and_reports_new_heads_immediately(fps):
    steps = [make_step(t, SEAT, (200, 100)) for t in get_frame_times(2, fps)]
    results = run_tracker([*steps, (render_other_scene(SEAT), make_detections(SEAT), 2.0)])
    assert is_single_head_at(results[-1], SEAT) and results[-1].ids.tolist() == [3]


@pytest.mark.parametrize(
    "change_lighting",
    [lambda image: image // 3, lambda image: cv2.add(image, np.full_like(image, 60))],
    ids=["darker", "brighter"],
)
def test_lighting_change_is_not_scene_cut(change_lighting):
    image = render_frame(SEAT)
    steps = ((image if t < 1 else change_lighting(image), make_detections(SEAT), t) for t in get_frame_times(2, 10))
    assert collect_ids(run_tracker(steps)) == {1}


@pytest.mark.parametrize(("image", "time"), [(cv2.resize(BACKGROUND, (640, 480)), 1.1), (render_frame(SEAT), 60.0)])
def test_resolution_change_or_long_interval_ends_tracks(image, time):
    steps = [make_step(t, SEAT) for t in get_frame_times(1, 10)]
    assert run_tracker([*steps, (image, make_detections(SEAT), time)])[-1].ids.tolist() == [2]


@parametrize_fps
def test_camera_shake_preserves_ids_and_positions(fps):
    centers = np.array([(100, 100), (130, 100), (160, 100), (190, 100)])
    scene = cv2.resize(render_frame(*centers), None, fx=2, fy=2)
    offsets = np.random.default_rng(0).integers(30, 66, (3 * fps, 2))

    def make_shifted_step(t, offset):
        x, y = offset
        detections = NO_DETECTIONS if 2 <= t < 2.5 else make_detections(*(2 * centers - offset), size=2 * HEAD_SIZE)
        return scene[y : y + 400, x : x + 540], detections, t

    results = run_tracker(map(make_shifted_step, get_frame_times(3, fps), offsets))
    for heads, offset in zip(results, offsets, strict=True):
        assert sorted(heads.ids) == [1, 2, 3, 4]
        np.testing.assert_allclose(heads.centres[np.argsort(heads.ids)], 2 * centers - offset, atol=8)


@parametrize_fps
def test_motion_on_textureless_background_is_not_scene_cut_or_camera_motion(fps):
    def make_textureless_step(t):
        image = np.full_like(BACKGROUND, 90)
        x = round(20 + 130 * t)
        image[68:92, x - 12 : x + 12] = HEAD_TEXTURE
        return image, make_detections((x, 80), SEAT) if t < 1.5 else None, t

    results = run_tracker(map(make_textureless_step, get_frame_times(2, fps)))
    assert collect_ids(results) == {1, 2} and is_single_head_at(results[-1][results[-1].ids == 2], SEAT)
