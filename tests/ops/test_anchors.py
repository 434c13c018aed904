"""IoU k-means against a naive reference."""

import numpy as np
import pytest

from edgeheads import _native, kmeans_anchors
from edgeheads.ops.anchors import compute_mean_iou
from tests.ops.references import compute_size_iou, run_lloyd


def generate_head_sizes(seed, count):
    generator = np.random.default_rng(seed)
    return np.float32(generator.lognormal(3, 0.7, (count, 1)) * generator.lognormal([0, 0.15], 0.12, (count, 2)))


@pytest.mark.parametrize(("seed", "count", "k"), [(0, 1, 1), (1, 40, 3), (2, 700, 9), (3, 3000, 6), (4, 2000, 12)])
def test_kmeans_equals_naive_lloyd(seed, count, k):
    wh = generate_head_sizes(seed, count)
    expected = run_lloyd(wh, wh[:k])
    np.testing.assert_allclose(_native.refine_anchors(wh, wh[:k]), expected, rtol=1e-9)

    anchors = kmeans_anchors(wh, k, seed)
    assert anchors.shape == (k, 2) and anchors.dtype == np.float32
    assert (np.diff(anchors.prod(1)) > 0).all()
    np.testing.assert_allclose(run_lloyd(wh, anchors), anchors, rtol=1e-6)
    assert compute_mean_iou(wh, anchors) == pytest.approx(compute_size_iou(wh, anchors).max(1).mean(), abs=1e-6)
    assert compute_mean_iou(wh, anchors) > compute_mean_iou(wh, expected) - 0.003


def test_kmeans_is_deterministic_per_seed():
    wh = generate_head_sizes(0, 500)
    assert np.array_equal(kmeans_anchors(wh, seed=5), kmeans_anchors(wh, seed=5))
    assert len({kmeans_anchors(wh, seed=seed).tobytes() for seed in range(-2, 3)}) > 1


def test_kmeans_separates_rare_sizes_from_duplicates():
    assert kmeans_anchors([[10, 10]] * 5000 + [[90, 99], [10, 10.125]], k=3).tolist() == [
        [10, 10],
        [10, 10.125],
        [90, 99],
    ]


def test_kmeans_reinitializes_empty_cluster():
    wh = generate_head_sizes(0, 200)
    anchors = _native.refine_anchors(wh, np.float32([[20, 20], [20, 20], [1e6, 1e6]]))
    assert set(compute_size_iou(wh, anchors).argmax(1)) == {0, 1, 2}


@pytest.mark.parametrize(
    ("wh", "k", "message"),
    [
        (np.ones((5, 4)), 1, r"\(N, 2\), got \(5, 4\)"),
        ([], 1, "fewer distinct sizes"),
        (np.ones((50, 2)), 2, "fewer distinct sizes"),
        ([[1, np.nan]], 1, "NaN"),
        ([[1, np.inf]], 1, "finite"),
        ([[1, 0]], 1, "positive"),
        ([[1, 1]], 0, "k must be"),
        ([[1, 1]], -1, "k must be"),
    ],
)
def test_kmeans_rejects_invalid_input(wh, k, message):
    with pytest.raises(ValueError, match=message):
        kmeans_anchors(wh, k)
