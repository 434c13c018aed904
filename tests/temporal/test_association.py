import cv2
import numpy as np

from edgeheads import Detections
from tests.support.scenes import BACKGROUND, HEAD_SIZE, WIDTH, render_frame
from tests.temporal.scenes import (
    SEAT,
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
def test_identical_heads_keep_ids_when_passing_each_other(fps):
    def make_passing_step(t):
        front, back = get_walker_center(t), (WIDTH - get_walker_center(t)[0], 86)
        is_occluded = abs(front[0] - back[0]) < HEAD_SIZE
        return render_frame(back, front), make_detections(front) if is_occluded else make_detections(front, back), t

    times = get_frame_times(4, fps)
    results = run_tracker(map(make_passing_step, times))
    assert collect_ids(results) == {1, 2}
    assert is_single_head_at(results[-1][results[-1].ids == 1], get_walker_center(times[-1]))


@parametrize_fps
def test_id_survives_occlusion_by_pillar(fps):
    def make_occluded_step(t):
        center = get_walker_center(t)
        image, detections, _ = make_step(t, center, is_missed=135 < center[0] < 185)
        image[:, 145:175] = 20
        return image, detections, t

    results = run_tracker(map(make_occluded_step, get_frame_times(4, fps)))
    assert collect_ids(results) == {1} and len(results[-1]) == 1


def test_track_count_is_unlimited():
    grid = np.stack(np.meshgrid(np.arange(20, 1260, 20), np.arange(20, 700, 20)), axis=-1).reshape(-1, 2)
    scene = cv2.resize(BACKGROUND, (1300, 720))
    results = run_tracker(
        (scene[:, 10 - i : 1290 - i], make_detections(*(grid + (i, 0)), size=14), i / 25) for i in range(6)
    )
    assert len(results[-1]) == len(collect_ids(results)) == len(grid) > 2000


def test_unsorted_nested_empty_and_out_of_frame_boxes_are_accepted():
    xyxy = [[50, 50, 50, 70], [90, 90, 80, 80], [-900, -900, -800, -800], [51, 171, 69, 189], [48, 168, 72, 192]]
    detections = Detections(xyxy, [0.9, 0.9, 0.9, 0.5, 1.0], ids=[7, 7, 7, 7, 7])
    results = run_tracker((render_frame(SEAT), detections, t) for t in get_frame_times(1, 10))
    assert all(is_single_head_at(heads, SEAT) and heads.ids.tolist() == [1] for heads in results)
