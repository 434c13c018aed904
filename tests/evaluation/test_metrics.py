"""Detection metrics, checked against derived values and pycocotools."""

import math
from pathlib import Path

import numpy as np
import pytest

from edgeheads import Detections, InputError
from edgeheads.evaluation import find_unbiased_confidence, score
from edgeheads.labels import Sample
from edgeheads.labels.writers import write_coco, write_coco_results


def create_sample(boxes=(), ignored=(), name="a.jpg"):
    return Sample(Path(name), 4000, 4000, np.float32(boxes).reshape(-1, 4), np.float32(ignored).reshape(-1, 4))


def create_box_row(count):
    return [[20 * index, 0, 20 * index + 10, 10] for index in range(count)]


def test_metrics_equal_manually_derived_values():
    samples = [create_sample(create_box_row(2), ignored=[[100, 100, 200, 200]]), create_sample(create_box_row(2))]
    detections = [
        Detections([*create_box_row(2), [0, 0, 10, 9], [110, 110, 120, 120]], [0.9, 0.8, 0.7, 0.95]),
        Detections(create_box_row(1), [0.1]),
    ]
    metrics = score(samples, detections, conf=0.7)
    assert (metrics.images, metrics.heads) == (2, 4)
    assert (metrics.precision, metrics.recall, metrics.f1) == pytest.approx((2 / 3, 1 / 2, 4 / 7))
    assert (metrics.count_error, metrics.count_bias, metrics.false_per_image) == (1.5, -0.5, 0.5)
    assert metrics.ap50 == pytest.approx((51 + 25 * 0.75) / 101)
    assert metrics.curve.recall.tolist() == [0.25, 0.5, 0.75]


def test_ground_truth_inside_ignore_region_is_matched():
    metrics = score(
        [create_sample(create_box_row(1), ignored=[[0, 0, 99, 99]])],
        [Detections(create_box_row(3), [0.5, 0.9, 0.9])],
        0.5,
    )
    assert (metrics.ap50, metrics.precision, metrics.count_error) == (1, 1, 0)


def test_detections_per_image_are_not_limited():
    corners = np.indices((100, 100)).reshape(2, -1).T * 12
    boxes = np.hstack([corners, corners + 10])
    assert score([create_sample(boxes)], [Detections(boxes, np.ones(len(boxes)))], 0.5).ap50_95 == 1


def test_metrics_without_detections_or_ground_truth():
    without_detections = score([create_sample(create_box_row(2))], [Detections.empty()], 0.5)
    assert (without_detections.ap50, without_detections.f1, without_detections.count_bias) == (0, 0, -2)
    background = score(
        [create_sample(), create_sample()], [Detections(create_box_row(1), [0.9]), Detections.empty()], 0.5
    )
    assert math.isnan(background.ap50) and background.to_dict()["ap50"] is None
    assert background.false_per_image == 0.5


def test_mismatched_lengths_are_rejected():
    with pytest.raises(InputError, match="not 0 for 1"):
        score([create_sample()], [], 0.5)


def test_unbiased_confidence_weights_datasets_equally():
    small_dataset = [create_sample(create_box_row(2))], [Detections(create_box_row(4), [0.9, 0.8, 0.7, 0.2])]
    large_dataset = [create_sample(create_box_row(100))], [Detections(create_box_row(100), [0.9] * 50 + [0.5] * 50)]
    background = [create_sample()], [Detections(create_box_row(9), [0.99] * 9)]
    assert find_unbiased_confidence([small_dataset]) == pytest.approx(0.75)
    assert find_unbiased_confidence([large_dataset]) == 0.5
    assert find_unbiased_confidence([small_dataset, large_dataset, background]) == pytest.approx(
        0.6
    )  # biases of +50% and -50%
    with pytest.raises(InputError):
        find_unbiased_confidence([background])


@pytest.mark.parametrize("seed", range(4))
def test_ap_equals_pycocotools_on_written_files(seed, tmp_path):
    coco, cocoeval = pytest.importorskip("pycocotools.coco"), pytest.importorskip("pycocotools.cocoeval")

    rng = np.random.default_rng(seed)

    def create_random_boxes(count, max_side):
        corner = rng.integers(5, 60, (count, 2))  # dense integer boxes give ambiguous matches and tied IoUs
        return np.hstack([corner, corner + rng.integers(max_side // 2, max_side, (count, 2))])

    samples = [
        create_sample(
            create_random_boxes(rng.integers(60), 16), create_random_boxes(rng.integers(3), 40), f"{index}.jpg"
        )
        for index in range(12)
    ]
    detections = []
    for sample in samples:
        duplicates = np.repeat(sample.boxes, 2, 0)
        predicted_boxes = np.vstack([duplicates + rng.integers(-2, 3, duplicates.shape), create_random_boxes(40, 16)])
        detections.append(Detections(predicted_boxes, rng.integers(1, 17, len(predicted_boxes)) / 16))

    write_coco(tmp_path / "labels.json", samples)
    write_coco_results(tmp_path / "results.json", samples, detections)
    ground_truth = coco.COCO(tmp_path / "labels.json")
    reference = cocoeval.COCOeval(ground_truth, ground_truth.loadRes(str(tmp_path / "results.json")), "bbox")
    reference.params.maxDets, reference.params.areaRng = [1000], [[0, 1e10]]
    reference.evaluate()
    reference.accumulate()
    metrics = score(samples, detections, 0.5)
    assert 0.2 < metrics.ap50 < 0.9
    assert metrics.ap50 == pytest.approx(reference.eval["precision"][0].mean(), abs=1e-9)
    assert metrics.ap50_95 == pytest.approx(reference.eval["precision"].mean(), abs=1e-9)
