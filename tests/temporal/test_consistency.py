import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from edgeheads import Detections, InputError, LineCounter, TemporalConsistency
from edgeheads.structures.frame import Frame
from edgeheads.temporal.tracker import Tracker
from tests.support.scenes import BACKGROUND, HEAD_TEXTURE, HEIGHT, WIDTH, render_frame
from tests.temporal.scenes import (
    CONF,
    NO_DETECTIONS,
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
def test_continuously_detected_head_keeps_one_id_and_detected_position(fps):
    times = get_frame_times(3, fps)
    results = run_tracker(make_step(t, get_walker_center(t)) for t in times)
    assert collect_ids(results) == {1}
    for t, heads in zip(times, results, strict=True):
        assert is_single_head_at(heads, get_walker_center(t), tolerance=0.1) and heads.detected.all()


def test_track_ends_on_leaving_frame_and_boxes_are_clipped():
    tracker, results = TemporalConsistency(CONF), []
    for index, x in enumerate(range(200, 360, 4)):
        image = np.hstack([BACKGROUND, BACKGROUND])
        image[68:92, x - 12 : x + 12] = HEAD_TEXTURE
        detections = make_detections((x, 80)) if x < 308 else NO_DETECTIONS
        results.append(tracker.update(image[:, :WIDTH], detections, index / 25))
    assert not results[-7] and max(heads.xyxy.max(initial=0) for heads in results) == WIDTH


@parametrize_fps
def test_crossings_are_counted_despite_jitter_and_misses(fps):
    """One person crosses and returns, while another stands on the line."""
    rng, tracker, counter = np.random.default_rng(fps), TemporalConsistency(CONF), LineCounter((0.5, 0), (0.5, 1))
    for index, t in enumerate(get_frame_times(8, fps)):
        centers = np.array([(160 - 70 * math.cos(t * math.pi / 4), 80), (160, 180)])
        detections = make_detections(*(centers + rng.normal(0, 1.5, (2, 2))))[rng.random(2) > 0.25]
        image = render_frame(*centers)
        counter.update(Frame(image, tracker.update(image, detections, t), index, t))
    assert (counter.in_count, counter.out_count) == (1, 1)


def test_state_size_is_bounded():
    rng, tracker, byte_counts = np.random.default_rng(0), TemporalConsistency(CONF), []
    for t in get_frame_times(200, 5):
        tracker.update(BACKGROUND, make_detections(*rng.uniform(20, 220, (3, 2))), t)
        byte_counts.append(len(pickle.dumps(tracker)))
    assert max(byte_counts[500:]) < 1.5 * max(byte_counts[:500])


def test_instances_are_independent_and_deterministic_across_threads():
    steps = [make_step(t, get_walker_center(t), SEAT, is_missed=1 < t < 1.3) for t in get_frame_times(2, 20)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run_tracker, [steps] * 8)) == [run_tracker(steps)] * 8


def test_modifying_inputs_and_results_does_not_affect_tracks():
    steps = [make_step(t, get_walker_center(t), is_missed=1 < t < 1.5) for t in get_frame_times(2, 20)]
    tracker, buffer = TemporalConsistency(CONF), BACKGROUND.copy()
    for (image, detections, t), expected in zip(steps, run_tracker(steps), strict=True):
        buffer[:], argument = image, detections[:]
        heads = tracker.update(buffer, argument, t)
        assert heads == expected and argument == detections
        buffer[:] = argument.xyxy[:] = heads.xyxy[:] = tracker.covered.xyxy[:] = tracker.covered.scores[:] = 0


def test_snapshot_shares_no_memory_with_tracks():
    modified_tracker, reference_tracker = Tracker(CONF), Tracker(CONF)
    for t in get_frame_times(2, 20):
        step = make_step(t, get_walker_center(t), is_missed=1 < t < 1.5)
        snapshot = modified_tracker.step(*step)
        np.testing.assert_equal(snapshot, reference_tracker.step(*step))
        for value in snapshot:
            if isinstance(value, np.ndarray):
                value[:] = 7


def test_reset_discards_time_and_tracks_without_reusing_ids():
    tracker = TemporalConsistency(CONF)
    tracker.update(*make_step(100, SEAT))
    tracker.reset()
    assert not tracker.covered and tracker.update(*make_step(0, SEAT)).ids.tolist() == [2]


@pytest.mark.parametrize(
    "convert_image",
    [lambda image: image[..., 1], lambda image: image.astype(np.uint16) * 257, np.asfortranarray, Image.fromarray],
    ids=["grayscale", "16-bit", "column-major", "PIL"],
)
def test_any_image_type_and_time_origin_are_accepted(convert_image):
    steps = [make_step(t, get_walker_center(t)) for t in get_frame_times(1, 10)]
    results = run_tracker(
        (convert_image(image), None if t else detections, 1.8e9 + t) for image, detections, t in steps
    )
    assert is_single_head_at(results[-1], get_walker_center(0.9), tolerance=2)


@pytest.mark.parametrize("has_regions", [False, True])
@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (HEIGHT, WIDTH, 3)])
def test_random_input_gives_well_formed_results(shape, has_regions):
    rng, tracker, time = np.random.default_rng(0), TemporalConsistency(0), 0.0
    image = rng.integers(0, 256, shape, np.uint8)
    for _ in range(200):
        time += rng.choice([0, 1e-9, 0.03, 0.03, 0.5, 2.9])
        count = rng.integers(8)
        corners, sizes = rng.uniform(-20, 200, (count, 2)), rng.choice([1e-3, 1, 20, 20, 1e4, 1e30], (count, 1))
        detections = Detections(np.hstack([corners, corners + sizes]), rng.choice([0, 0.05, 0.5, 1], count))
        if rng.random() < 0.2:
            heads = tracker.update(image, None, time)
        else:
            heads = tracker.update(image, detections, time, detections.xyxy[::2] if has_regions else None)
        assert len(set(heads.ids)) == len(heads) and (np.diff(heads.scores) <= 0).all() and (heads.scores <= 1).all()
        assert (heads.xyxy >= 0).all() and (heads.xyxy[:, 2:] <= shape[1::-1]).all()


def test_empty_result_has_standard_shapes_and_types():
    heads = TemporalConsistency().update(BACKGROUND, None, 0)
    assert heads == NO_DETECTIONS and heads.xyxy.shape == (0, 4) and heads.ids.dtype == np.int64


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((BACKGROUND, NO_DETECTIONS, 0.5), "must not decrease, but 0.5 follows 1"),
        ((BACKGROUND, NO_DETECTIONS, math.nan), "time must be a finite number of seconds, not nan"),
        ((BACKGROUND, NO_DETECTIONS, None), "time must be a finite number of seconds, not None"),
        ((BACKGROUND, make_detections(SEAT, score=90), 2), "from 0 to 1, not 90"),
        ((BACKGROUND, make_detections(SEAT, score=-2), 2), "from 0 to 1, not -2"),
        ((BACKGROUND, np.zeros((1, 5)), 2), r"Detections\(xyxy, scores\).* not numpy.ndarray"),
        ((None, NO_DETECTIONS, 2), "not NoneType"),
        ((BACKGROUND, NO_DETECTIONS, 2, [0, 0, 9, 9]), r"observed_regions must have shape \(N, 4\), not \(4,\)"),
        ((BACKGROUND, NO_DETECTIONS, 2, "left"), "observed_regions must be an .* not 'left'"),
        ((BACKGROUND, NO_DETECTIONS, 2, [[0, 0, math.inf, 9]]), "observed_regions must be finite.* inf"),
        ((BACKGROUND, NO_DETECTIONS, 2, [[9, 0, 0, 9]]), r"left <= right .* not \[9.0, 0.0, 0.0, 9.0\]"),
        ((BACKGROUND, None, 2, [[0, 0, 9, 9]]), "observed_regions must be None when detections is None"),
    ],
)
def test_invalid_input_is_rejected_and_leaves_tracks_unchanged(arguments, message):
    tracker = TemporalConsistency(CONF)
    tracker.update(*make_step(1, SEAT))
    with pytest.raises(InputError, match=message):
        tracker.update(*arguments)
    assert tracker.update(render_frame(SEAT), None, 1.1).ids.tolist() == [1]


@pytest.mark.parametrize("conf", [-0.1, 50, math.nan, "0.5", None])
def test_invalid_conf_is_rejected(conf):
    with pytest.raises(InputError, match="conf must be from 0 to 1"):
        TemporalConsistency(conf)


def test_import_loads_neither_model_nor_pydantic():
    code = "import sys, edgeheads.temporal; print({'edgeheads.model', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
