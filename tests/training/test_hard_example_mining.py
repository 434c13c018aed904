import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edgeheads.labels import Sample, load_labels
from edgeheads.labels.writers import write_coco
from edgeheads.training.hard_example_mining import LabeledImage, crop_patch, find_errors, mine_hard_examples

HEAD, NO_BOXES = np.float32([[300, 200, 340, 240]]), np.zeros((0, 4), np.float32)


class StubDetector:
    conf = 0.4

    def __init__(self, boxes, scores):
        self.detections = SimpleNamespace(xyxy=np.float32(boxes).reshape(-1, 4), scores=np.float32(scores))

    def __call__(self, image, conf):
        return self.detections


@pytest.fixture
def image():
    image = np.zeros((480, 640, 3), np.uint8)
    image[200:240, 300:340] = 255
    return image


@pytest.fixture
def dataset(tmp_path, image):
    """A `train` split with a white head on black, and an inverted `val` split."""
    for split, split_image in (("train", image), ("val", 255 - image)):
        cv2.imwrite(str(tmp_path / f"{split}.png"), split_image)
        write_coco(tmp_path / f"{split}.json", [Sample(tmp_path / f"{split}.png", 640, 480, HEAD, NO_BOXES)])
    return tmp_path


@pytest.mark.parametrize(
    ("boxes", "scores", "expected"),
    [
        (HEAD, [0.9], []),
        (HEAD, [0.4], HEAD.tolist()),
        ([*HEAD, [10, 10, 30, 30]], [0.9, 0.9], [[10, 10, 30, 30]]),
        ([*HEAD, [510, 10, 530, 30]], [0.9, 0.9], []),
    ],
    ids=["true positive", "low confidence", "false positive", "ignored"],
)
def test_errors_are_false_positives_and_false_negatives(image, boxes, scores, expected):
    source = LabeledImage(image, HEAD, np.float32([[500, 0, 600, 100]]))
    assert find_errors(StubDetector(boxes, scores), source, np.random.default_rng(0)).tolist() == expected


def test_head_truncated_by_patch_is_ignored():
    source = LabeledImage(np.zeros((100, 640, 3), np.uint8), np.float32([[0, 0, 40, 40], [95, 0, 135, 40]]), NO_BOXES)
    patch = crop_patch(source, source.boxes[0], np.random.default_rng(0))
    np.testing.assert_allclose(patch.boxes, [[0, 0, 51.2, 51.2]])
    np.testing.assert_allclose(patch.ignored, [[121.6, 0, 128, 51.2]])


def test_mosaic_labels_align_with_heads_and_only_train_split_is_mined(dataset):
    assert mine_hard_examples({dataset: 25}, StubDetector([], []), dataset / "mined") == (1, 25)
    (mosaic,) = load_labels(dataset / "mined", "train")
    is_labeled = np.zeros((640, 640), bool)
    for left, top, right, bottom in mosaic.boxes.round().astype(int):
        is_labeled[top:bottom, left:right] = True
    assert len(mosaic.boxes) == 25
    np.testing.assert_array_equal(cv2.imread(str(mosaic.path), cv2.IMREAD_GRAYSCALE) > 128, is_labeled)


def test_script_mines_with_bundled_model(dataset, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["mine.py", f"{dataset}=25", "--out", str(dataset / "mined")])
    runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "mine.py"), run_name="__main__")
    assert capsys.readouterr().out == "1 patch mosaics from 25 images\n"
