import pickle

import numpy as np
import pytest

from edgeheads import Detections, Detector
from edgeheads.pipeline.input_scale import InputScaleSelector
from tests.support.scenes import FakeDetector, render_crossing


def select_size(frame_shape, *head_sizes, score=0.9, selector=None):
    selector = selector or InputScaleSelector(640, frame_shape)
    for _ in range(300):
        selector.update_size(Detections([[0, 0, size, size] for size in head_sizes], np.full(len(head_sizes), score)))
    return selector.size


@pytest.mark.parametrize(
    ("frame_shape", "head_sizes", "expected"),
    [
        ((240, 240), [50], 240),
        ((240, 320), [24], 480),
        ((240, 320), [12], None),
        ((240, 240), [50, 50, 9], None),
        ((288, 352), [120], 480),
        ((720, 1280), [300], None),
    ],
)
def test_size_keeps_small_heads_detectable_and_never_discards_pixels(frame_shape, head_sizes, expected):
    assert select_size(frame_shape, *head_sizes) == expected


def test_low_scores_are_ignored():
    assert select_size((240, 240), 50, score=0.45) is None


def test_size_returns_to_default_when_heads_shrink():
    selector = InputScaleSelector(640, (240, 240))
    assert select_size(None, 50, selector=selector) == 240
    assert select_size(None, 10, selector=selector) is None


def test_size_returns_to_default_when_heads_are_no_longer_found():
    selector = InputScaleSelector(640, (240, 240))
    assert select_size(None, 50, selector=selector) == 240
    assert select_size(None, selector=selector) is None


def test_stream_lowers_input_size():
    class SizeRecorder(FakeDetector):
        adaptive_size = 640

        def __call__(self, image, conf=None, size=None):
            sizes.append(size)
            return super().__call__(image)

    sizes = []
    frames = list(SizeRecorder().stream(render_crossing(), fps=10))
    assert (sizes[0], sizes[-1]) == (None, 480) and set(frames[-1].heads.ids) == {1, 2}


def test_explicit_size_is_never_changed():
    default = Detector()
    assert pickle.loads(pickle.dumps(default)).adaptive_size == default.size
    assert Detector(size=default.size).adaptive_size is None
    default.size = 512
    assert default.adaptive_size is None
