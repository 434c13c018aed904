import numpy as np
import pytest

from edgeheads.kernels.nearest_neighbors import find_nearest_neighbors


@pytest.mark.parametrize(("point_count", "count"), [(1, 6), (5, 6), (40, 1), (500, 10)])
@pytest.mark.parametrize("extent", [(1, 1), (1, 50), (8, 8), (1000, 1000)])
def test_nearest_neighbors_match_full_sort_including_ties(point_count, count, extent):
    rng = np.random.default_rng(0)
    points, queries = rng.integers(0, extent, (point_count, 2)), rng.integers(-2, np.add(extent, 2), (30, 2))
    distances, neighbors = ((queries[:, None] - points) ** 2).sum(2), find_nearest_neighbors(points, queries, count)
    np.testing.assert_array_equal(np.take_along_axis(distances, neighbors, 1), np.sort(distances)[:, :count])
    assert all(len(set(row)) == len(row) for row in neighbors)
