"""The visibility pass: the nearest primitive on each camera ray."""

from __future__ import annotations

import math

import numpy as np
from numba.extending import register_jitable

from edgeheads.environment.opencv import cv2
from edgeheads.kernels.numba_jit import compile_kernel
from edgeheads.synthesis.primitives import BOX, ELLIPSOID

NO_HIT = 1e9  # meters


def create_noise_table() -> np.ndarray:
    """Return (256, 256) float32 smooth, periodic noise of unit variance."""
    white = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    noise = cv2.GaussianBlur(np.pad(white, 8, "wrap"), (0, 0), 1.6)[8:-8, 8:-8]
    return noise / noise.std()


@register_jitable
def sample_noise(noise: np.ndarray, u: float, v: float) -> float:
    return noise[math.floor(v) & 255, math.floor(u) & 255]


@register_jitable
def transform_vector(matrix: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z,
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z,
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z,
    )


@register_jitable
def _intersect_slab(origin: float, direction: float) -> tuple[float, float]:
    """Return the distances at which a ray enters and leaves the interval from -1 to 1 of one axis."""
    reciprocal = 1 / (direction if abs(direction) > 1e-9 else 1e-9)
    first, second = (-1 - origin) * reciprocal, (1 - origin) * reciprocal
    return min(first, second), max(first, second)


@register_jitable
def _intersect_quadric(a: float, b: float, c: float) -> tuple[float, float]:
    """Return the roots of a t^2 + 2 b t + c, or an empty interval."""
    discriminant = b * b - a * c
    if discriminant <= 0:
        return NO_HIT, -NO_HIT
    root = math.sqrt(discriminant)
    return (-b - root) / a, (-b + root) / a


@compile_kernel
def cast_rays(
    rays: np.ndarray,
    shapes: np.ndarray,
    origins: np.ndarray,
    inverse_axes: np.ndarray,
    materials: np.ndarray,
    bounds: np.ndarray,
    head_indices: np.ndarray,
    noise: np.ndarray,
    primitive_map: np.ndarray,
    depth: np.ndarray,
    head_extents: np.ndarray,
    head_areas: np.ndarray,
) -> None:
    """Fill the z-buffer, one primitive at a time.

    Args:
        rays: (H, W, 3) unit directions.
        shapes: (N,) shape codes.
        origins: (N, 3) camera position in each primitive's unit coordinates.
        inverse_axes: (N, 3, 3), from world vectors to unit coordinates.
        materials: (N,) records.
        bounds: (N, 4) xyxy pixel ranges that contain the primitives.
        head_indices: (N,) the model whose head box encloses each primitive, or -1. Equal values are contiguous.
        noise: The result of `create_noise_table`.
        primitive_map: (H, W) output: the index of the nearest primitive. Initially -1.
        depth: (H, W) output: its distance in meters. Initially `NO_HIT`.
        head_extents: (M, 4) output: each head's xyxy box, ignoring occlusion. Initially inverted.
        head_areas: (M,) output: each head's pixel count, ignoring occlusion. Initially 0.
    """
    last_head = np.full(depth.shape, -1, np.int32)
    for index in range(len(shapes)):
        shape, head, matrix = shapes[index], head_indices[index], inverse_axes[index]
        ox, oy, oz = origins[index, 0], origins[index, 1], origins[index, 2]
        roughness, offset = materials[index]["roughness"], materials[index]["noise_offset"]
        for y in range(bounds[index, 1], bounds[index, 3]):
            for x in range(bounds[index, 0], bounds[index, 2]):
                u, v, w = transform_vector(matrix, rays[y, x, 0], rays[y, x, 1], rays[y, x, 2])
                if shape == ELLIPSOID:
                    a, b = u * u + v * v + w * w, u * ox + v * oy + w * oz
                    near, far = _intersect_quadric(a, b, ox * ox + oy * oy + oz * oz - 1)
                    if near < far and roughness > 0:
                        # Noise at the ray's closest point moves with the primitive, so the outline does not flicker.
                        px, py, pz = ox - b / a * u, oy - b / a * v, oz - b / a * w
                        erosion = 0.5 + 0.3 * sample_noise(noise, offset + 9 * px + 5 * pz, offset + 9 * py - 4 * pz)
                        if px * px + py * py + pz * pz > (1 - roughness * erosion) ** 2:
                            continue
                else:
                    if shape == BOX:
                        (near_x, far_x), (near_y, far_y) = _intersect_slab(ox, u), _intersect_slab(oy, v)
                        near, far = max(near_x, near_y), min(far_x, far_y)
                    else:
                        near, far = _intersect_quadric(u * u + v * v, u * ox + v * oy, ox * ox + oy * oy - 1)
                    near_z, far_z = _intersect_slab(oz, w)
                    near, far = max(near, near_z), min(far, far_z)
                if not 0 < near < far:
                    continue
                if head >= 0 and last_head[y, x] != head:
                    last_head[y, x] = head
                    head_areas[head] += 1
                    extent = head_extents[head]
                    extent[0], extent[1] = min(extent[0], x), min(extent[1], y)
                    extent[2], extent[3] = max(extent[2], x + 1), max(extent[3], y + 1)
                if near < depth[y, x]:
                    primitive_map[y, x], depth[y, x] = index, near
