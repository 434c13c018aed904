"""The result type: indexing, drawing, blurring and conversion."""

import pickle

import numpy as np
import pytest
from PIL import Image

from edgeheads import Detections, InputError

HEADS = Detections([[40, 40, 80, 80], [120, 10, 150, 44], [-5, 100, 20, 130]], [0.9, 0.6, 0.4], [7, 8, 9], [1, 0, 1])
NOISE = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)


@pytest.mark.parametrize("heads", [Detections.empty(), Detections([], []), HEADS[HEADS.scores > 1], HEADS[[]], HEADS])
def test_empty_results_have_consistent_dtypes_and_shapes(heads):
    head_count = len(heads)
    assert (heads.xyxy.shape, heads.xyxy.dtype) == ((head_count, 4), np.float32)
    for values, dtype in ((heads.scores, np.float32), (heads.ids, np.int64), (heads.detected, bool)):
        assert (values.shape, values.dtype) == ((head_count,), dtype)
    assert heads.centres.shape == (head_count, 2)
    assert heads.plot(NOISE).shape == heads.blur(NOISE).shape == NOISE.shape


@pytest.mark.parametrize(
    ("index", "ids"),
    [(0, [7]), (-1, [9]), (np.int64(1), [8]), (slice(1, None), [8, 9]), ([2, 0], [9, 7]), (HEADS.detected, [7, 9])],
)
def test_indexing_selects_all_attributes(index, ids):
    indices = [track_id - 7 for track_id in ids]
    assert HEADS[index] == Detections(HEADS.xyxy[indices], HEADS.scores[indices], ids, HEADS.detected[indices])


def test_defaults_iteration_and_pickling():
    untracked = Detections(HEADS.xyxy, HEADS.scores)
    assert untracked.ids.tolist() == [-1] * 3 and untracked.detected.all() and untracked != HEADS
    assert [head.ids.item() for head in HEADS] == [7, 8, 9]
    assert pickle.loads(pickle.dumps(HEADS)) == HEADS


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1, 2, 3, 4], [1]), r"not \(4,\)"),
        (([[1, 2, 3, 4]], [1, 2]), "scores"),
        (([[1, 2, 3, 4]], [1], []), "ids"),
        (([[1, 2, 3, np.nan]], [1]), "NaN"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Detections(*arguments)


def test_plot_draws_outlines_on_copy():
    image = np.zeros((120, 160, 3), np.uint8)
    plotted = HEADS.plot(image)
    assert not image.any()
    assert plotted[80, 40:81].any(1).all() and plotted[45:80, 40].any(1).all()
    assert not plotted[45:79, 42:79].any()


def test_plot_preserves_image_type_and_channel_order(tmp_path):
    bgr, rgb = HEADS.plot(NOISE), NOISE[..., ::-1]
    Image.fromarray(rgb).save(tmp_path / "noise.png")
    assert np.array_equal(HEADS.plot(tmp_path / "noise.png"), bgr)
    assert np.array_equal(HEADS.plot(rgb, color="rgb"), bgr[..., ::-1])
    assert np.array_equal(HEADS.plot(Image.fromarray(rgb)), bgr[..., ::-1])


def test_blur_changes_only_box_and_margin():
    blurred = HEADS[0].blur(NOISE)
    assert blurred[30:90, 30:90].std() < 6
    blurred[30:90, 30:90] = NOISE[30:90, 30:90]
    assert np.array_equal(blurred, NOISE)


@pytest.mark.parametrize("side", [12, 60, 600])
def test_blur_strength_is_independent_of_box_size(side):
    """Features with a sixth of the head's width, such as eyes, must be removed."""
    checkerboard = (np.indices((side * 2, side * 2)) // (side // 6)).sum(0) % 2 * 255
    blurred = Detections([np.array([0.5, 0.5, 1.5, 1.5]) * side], [1]).blur(checkerboard.astype(np.uint8))
    assert blurred[side // 2 : -side // 2, side // 2 : -side // 2].std() < 0.1 * checkerboard.std()


def test_boxes_outside_image_are_clipped():
    outside = Detections([[-90, -90, -50, -50], [500, 0, 1e9, 9], [9, 9, 9, 9]], [1, 1, 1])
    assert np.array_equal(outside[:1].plot(NOISE), NOISE)
    assert np.array_equal(outside[[0, 2]].blur(NOISE), NOISE)
    assert outside.plot(NOISE).shape == outside.blur(NOISE).shape


def test_supervision_annotators_accept_converted_detections():
    supervision = pytest.importorskip("supervision")
    converted = HEADS.to_supervision()
    assert np.array_equal(converted.xyxy, HEADS.xyxy) and converted.tracker_id.tolist() == [7, 8, 9]
    assert Detections(HEADS.xyxy, HEADS.scores).to_supervision().tracker_id is None
    for annotator in (supervision.BoxAnnotator(), supervision.LabelAnnotator(), supervision.TraceAnnotator()):
        assert not annotator.annotate(np.zeros_like(NOISE), Detections.empty().to_supervision()).any()
    assert supervision.BoxAnnotator().annotate(np.zeros_like(NOISE), converted)[80, 60].any()
    assert supervision.LabelAnnotator().annotate(np.zeros_like(NOISE), converted).any()
