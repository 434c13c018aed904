"""NMS against naive and torchvision references."""

import numpy as np
import pytest

from edgeheads import nms
from tests.ops.references import run_greedy_nms


def generate_layout(name, generator, count):
    """Return the (count, 2) top-left corners and the (count, 2) sizes of a named layout."""
    corner = generator.uniform(-300, 300, (count // 6 + 1, 2))[generator.integers(count // 6 + 1, size=count)]
    corner += generator.normal(0, 4, (count, 2))
    sides = generator.uniform(10, 45, (count, 2))
    match name:
        case "integer coordinates":  # IoUs that equal the threshold, and boxes that only touch
            return generator.integers(0, 12, (count, 2)), generator.integers(0, 6, (count, 2))
        case "every scale":
            return corner / 10, np.exp(generator.uniform(-4, 9, (count, 2)))
        case "one large box":
            corner[0], sides[0] = -1e6, 2e6
        case "identical":
            corner[:], sides[:] = corner[0], sides[0]
        case "far apart":
            corner += generator.choice([0, 1e4, -1e7, 1e8, 1e15], (count, 1))
        case "inverted":
            sides *= generator.choice([-1, 0, 1, 1], (count, 2))
        case "subnormal areas":
            return corner * 3e-24, sides * 3e-24
        case "overflowing areas":
            return corner * 5e17, sides * 5e17
    return corner, sides


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "name",
    ["crowd", "integer coordinates", "every scale", "one large box", "identical", "far apart", "inverted"]
    + ["subnormal areas", "overflowing areas"],
)
def test_nms_equals_greedy_nms(name, dtype):
    for seed, iou in enumerate([0, 1e-6, 0.1, 0.25, 1 / 3, 0.45, 0.5, 0.7, 0.95, 1]):
        generator = np.random.default_rng(seed)
        count = generator.integers(1, 400)
        corner, sides = generate_layout(name, generator, count)
        xyxy = np.hstack([corner, corner + sides]).astype(dtype)
        scores = generator.normal(size=count).round(1 + seed % 2 * 9).astype(dtype)
        assert nms(xyxy, scores, iou).tolist() == run_greedy_nms(xyxy, scores, iou), iou


def test_nms_equals_torchvision_on_large_crowd():
    torch, ops = pytest.importorskip("torch"), pytest.importorskip("torchvision.ops")
    generator = np.random.default_rng(0)
    corner, sides = generate_layout("crowd", generator, 6000)
    xyxy, scores = np.float32(np.hstack([corner, corner + sides])), generator.random(6000, np.float32)
    assert nms(xyxy, scores).tolist() == ops.nms(torch.from_numpy(xyxy), torch.from_numpy(scores), 0.45).tolist()


def test_nms_keeps_box_at_exact_threshold():
    xyxy = [[0, 0, 10, 10], [0, 0, 10, 5]]
    assert nms(xyxy, [1, 2], iou=0.5).tolist() == [1, 0]
    assert nms(xyxy, [1, 2], iou=0.4999).tolist() == [1]


def test_nms_does_not_limit_box_count():
    corner = np.indices((300, 300)).reshape(2, -1).T * 10
    assert len(nms(np.hstack([corner, corner + 9]), np.ones(90_000))) == 90_000


@pytest.mark.parametrize("xyxy", [[], np.empty((0, 4), np.float32)])
def test_nms_accepts_empty_input(xyxy):
    keep = nms(xyxy, [])
    assert keep.shape == (0,) and keep.dtype == np.int64


def test_nms_reads_any_memory_layout():
    table = np.float32([[0, 0, 9, 9, 0.5], [1, 0, 9, 9, 0.9], [20, 0, 29, 9, np.inf]])
    unaligned = np.frombuffer(b"\0" + table[:, :4].tobytes(), np.float32, offset=1).reshape(3, 4)
    for xyxy in (table[:, :4], np.asfortranarray(table[:, :4]), table[:, :4].astype(">f4"), unaligned):
        assert nms(xyxy, table[:, 4]).tolist() == [2, 1]


@pytest.mark.parametrize(
    ("xyxy", "scores", "iou", "message"),
    [
        (np.ones((2, 5)), [1, 1], 0.5, r"\(N, 4\), got \(2, 5\)"),
        (np.ones(4), [1], 0.5, r"\(N, 4\), got \(4,\)"),
        (3, 1, 0.5, r"\(N, 4\), got \(\)"),
        (np.ones((2, 4)), [1], 0.5, r"\(2,\), got \(1,\)"),
        (np.ones((2, 4)), [[1], [1]], 0.5, r"\(2,\), got \(2, 1\)"),
        ([[0, 0, 1, np.nan]], [1], 0.5, "xyxy contains NaN or infinity at index 0"),
        ([[-np.inf, 0, 1, 1]], [1], 0.5, "infinity"),
        ([[0, 0, 1, 1]], [np.nan], 0.5, "scores contains NaN at index 0"),
        ([[0, 0, 1, 1]], [1], np.nan, "iou"),
        ([[0, 0, 1, 1]], [1], -0.1, "iou"),
        ([[0, 0, 1, 1]], [1], 45, "iou"),
    ],
)
def test_nms_rejects_invalid_input(xyxy, scores, iou, message):
    with pytest.raises(ValueError, match=message):
        nms(xyxy, scores, iou)
