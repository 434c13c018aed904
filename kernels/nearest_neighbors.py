"""k-nearest-neighbor search in the plane. For the heads of one frame, it takes less time than building a k-d tree."""

from __future__ import annotations

import numpy as np

from edgeheads.kernels.numba_jit import compile_kernel


def find_nearest_neighbors(points: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """Find the `count` nearest points to each query, by Euclidean distance.

    Args:
        points: (N, 2) finite coordinates, with N >= 1.
        queries: (Q, 2) finite coordinates.
        count: The number of neighbors, at least 1.

    Returns:
        (Q, min(count, N)) indices into `points`, nearest first.
    """
    order = points[:, 0].argsort(kind="stable")
    neighbors = np.empty((len(queries), min(count, len(points))), np.int64)
    points, queries = np.ascontiguousarray(points[order], float), np.ascontiguousarray(queries, float)
    start_indices = points[:, 0].searchsorted(queries[:, 0])
    _sweep_points(points, queries, start_indices, neighbors, np.empty(neighbors.shape[1]))
    return order[neighbors]


@compile_kernel
def _sweep_points(
    points: np.ndarray, queries: np.ndarray, start_indices: np.ndarray, neighbors: np.ndarray, distances: np.ndarray
) -> None:
    """Scan outward through `points`, sorted by x, until the x distance alone exceeds that of the last neighbor.

    `distances` is scratch space for the squared distances of one query's neighbors.
    """
    count = neighbors.shape[1]
    for n in range(len(queries)):
        x, y, left, right, neighbor_count = queries[n, 0], queries[n, 1], start_indices[n] - 1, start_indices[n], 0
        while left >= 0 or right < len(points):
            if right == len(points) or (left >= 0 and x - points[left, 0] < points[right, 0] - x):
                index, left = left, left - 1
            else:
                index, right = right, right + 1
            squared_dx = (points[index, 0] - x) ** 2
            squared_distance = squared_dx + (points[index, 1] - y) ** 2
            if neighbor_count < count:
                neighbor_count += 1
            elif squared_dx >= distances[count - 1]:
                break
            elif squared_distance >= distances[count - 1]:
                continue
            rank = neighbor_count - 1  # insertion sort
            while rank > 0 and distances[rank - 1] > squared_distance:
                distances[rank], neighbors[n, rank] = distances[rank - 1], neighbors[n, rank - 1]
                rank -= 1
            distances[rank], neighbors[n, rank] = squared_distance, index
