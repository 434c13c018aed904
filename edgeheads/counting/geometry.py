"""Points and polygons in normalized coordinates: fractions of the frame size, independent of the resolution."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeheads.utils.errors import InputError

_INTERSECTION_TOLERANCE = 1e-12


def parse_points(points: ArrayLike) -> NDArray[np.float64]:
    """Validate (x, y) pairs in normalized coordinates.

    Returns:
        A new (N, 2) array.

    Raises:
        InputError: If `points` is not a sequence of pairs, or a coordinate is outside [0, 1].
    """
    try:
        array = np.array(points, np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != 2 or array.shape[1] != 2:
        raise InputError(f"points must be (x, y) pairs of numbers, not {points!r}")
    for x, y in array:
        if not (0 <= x <= 1 and 0 <= y <= 1):
            raise InputError(
                f"({x:g}, {y:g}) is outside the frame: points are fractions of its width and height, from 0 to 1"
            )
    return array


class Polygon:
    """A simple polygon, convex or concave.

    Args:
        vertices: (N, 2) x and y, in either winding order. Repeated and collinear vertices are allowed.

    Raises:
        InputError: If the polygon has no area or intersects itself.
    """

    def __init__(self, vertices: NDArray[np.float64]) -> None:
        if len(vertices) < 3 or np.linalg.matrix_rank(vertices - vertices[0]) < 2:
            raise InputError(f"points must be three or more vertices that are not collinear, not {vertices.tolist()}")
        start, end = vertices, np.roll(vertices, -1, axis=0)
        if _has_intersecting_edges(start, end):
            raise InputError(
                f"points {vertices.tolist()} form a self-intersecting polygon: list the vertices in order around it"
            )
        is_sloped = start[:, 1] != end[:, 1]
        # Every edge is directed downward, so that two polygons compute identical values for a common edge.
        top, bottom = np.where(start[:, 1:] < end[:, 1:], [start, end], [end, start])[:, is_sloped]
        self._edges = (*top.T, bottom[:, 1], (bottom[:, 0] - top[:, 0]) / (bottom[:, 1] - top[:, 1]))

    def contains(self, points: NDArray[np.floating]) -> NDArray[np.bool_]:
        """Test (N, 2) points by the even-odd rule. Left and top edges are inside; right and bottom edges are not."""
        x, y = points.T[:, :, None]
        top_x, top_y, bottom_y, dx_dy = self._edges
        return np.logical_xor.reduce((top_y <= y) & (y < bottom_y) & (x < top_x + (y - top_y) * dx_dy), axis=1)


def _has_intersecting_edges(start: NDArray[np.float64], end: NDArray[np.float64]) -> bool:
    """Return whether two edges each have their endpoints on opposite sides of the other. Touching does not count."""
    normals = (end - start)[:, ::-1] * (1, -1)
    offsets = (normals * start).sum(axis=1)
    straddles = (start @ normals.T - offsets) * (end @ normals.T - offsets) < -_INTERSECTION_TOLERANCE
    return bool((straddles & straddles.T).any())
