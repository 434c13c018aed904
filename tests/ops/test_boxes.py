"""Box geometry against torchvision, and on degenerate boxes."""

import numpy as np
import pytest

from edgeheads.ops import boxes


@pytest.mark.parametrize("name", ["box_iou", "generalized_box_iou"])
def test_pairwise_iou_equals_torchvision_for_arrays_and_tensors(name):
    torch, torchvision_ops = pytest.importorskip("torch"), pytest.importorskip("torchvision.ops")
    xyxy = boxes.xywh_to_xyxy(np.random.default_rng(0).uniform(1, 50, (40, 4)))
    tensor, function = torch.from_numpy(xyxy), getattr(boxes, name)
    expected = getattr(torchvision_ops, name)(tensor, tensor).numpy()
    np.testing.assert_allclose(function(xyxy[:, None], xyxy), expected, atol=1e-12)
    np.testing.assert_allclose(function(tensor[:, None], tensor, torch).numpy(), expected, atol=1e-12)


def test_boxes_without_area_have_zero_iou():
    xyxy = np.float32([[5, 5, 5, 5], [9, 9, 1, 1]])
    assert boxes.box_iou(xyxy[:, None], xyxy).tolist() == [[0, 0], [0, 0]]


def test_xywh_conversions_are_inverses():
    xyxy, xywh = np.array([[1, 2, 11, 22]]), np.array([[1, 2, 10, 20]])
    assert np.array_equal(boxes.xyxy_to_xywh(xyxy), xywh) and np.array_equal(boxes.xywh_to_xyxy(xywh), xyxy)
