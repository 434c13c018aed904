import numpy as np
import pytest

from edgeheads import Detections
from edgeheads.adaptation.head_size import rescore_by_size, select_input_size


def create_heads(centers, sizes, score=0.6):
    radii = np.reshape(sizes, (-1, 1)) / 2
    return Detections(np.hstack([centers - radii, centers + radii]), np.full(len(radii), score))


CENTERS = np.random.default_rng(0).uniform(0, 400, (300, 2))


def test_box_of_wrong_size_for_its_position_is_suppressed():
    heads = create_heads(CENTERS, 15 + CENTERS[:, 1] / 8)
    swapped = create_heads(np.array([[200, 20], [200, 380]]), [62, 17])
    rescored, empty, outliers = rescore_by_size([heads, Detections.empty(), swapped], (400, 400))
    assert rescored.scores.min() > 0.5 and len(empty) == 0 and outliers.scores.max() < 0.01


def test_scores_stay_high_if_size_does_not_depend_on_position():
    heads = create_heads(CENTERS, np.geomspace(10, 100, len(CENTERS)))
    assert rescore_by_size([heads], (400, 400))[0].scores.min() > 0.35


@pytest.mark.parametrize(("head_size", "expected"), [(10, 640), (66, 416), (300, 256)])
def test_input_size_follows_head_size_within_limits(head_size, expected):
    weak_small_boxes = create_heads(CENTERS, np.full(300, 5), score=0.1)
    assert select_input_size([create_heads(CENTERS, np.full(300, head_size)), weak_small_boxes], 1000, 640) == expected


def test_frames_without_detections_change_nothing():
    assert select_input_size([Detections.empty()], 1000, 640) == 640
    assert rescore_by_size([Detections.empty()], (400, 400)) == [Detections.empty()]
