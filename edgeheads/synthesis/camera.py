"""The geometry of a ceiling camera, from a pinhole to a fisheye lens."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from edgeheads.synthesis.sampling import create_rotation, sample_log_uniform

_MAX_PROJECTED_ANGLE = 1.5  # radians; keeps the tangent finite for points beside or behind the camera
_MIN_DESCENT = 0.08  # rays flatter than this slope end on the floor at the distance of this slope


@dataclass(frozen=True)
class Camera:
    """A camera above the origin. A ray at angle a from its axis lands at radius focal_length * tan(k * a) / k.

    Attributes:
        size: Image width and height, in pixels.
        mounting_height: In meters.
        rotation: (3, 3), from camera axes (x right, y down, z forward) to world axes.
        half_angle: Half of the horizontal field of view, in radians.
        lens_factor: k above: 1 for a pinhole, 0.5 for a stereographic and near 0 for an equidistant fisheye.
    """

    size: tuple[int, int]
    mounting_height: float
    rotation: np.ndarray
    half_angle: float
    lens_factor: float

    @property
    def position(self) -> np.ndarray:
        return np.array([0, 0, self.mounting_height])

    @property
    def focal_length(self) -> float:
        return self.size[0] / 2 * self.lens_factor / math.tan(self.lens_factor * self.half_angle)

    @cached_property
    def rays(self) -> np.ndarray:
        """(height, width, 3) float32 unit directions through the pixel centers."""
        width, height = self.size
        x = (np.arange(width, dtype=np.float32) + 0.5 - width / 2)[None]
        y = (np.arange(height, dtype=np.float32) + 0.5 - height / 2)[:, None]
        radius = np.sqrt(x * x + y * y) + 1e-6
        angle = np.arctan(radius * (self.lens_factor / self.focal_length)) / self.lens_factor
        scale = np.sin(angle) / radius
        return np.dstack([x * scale, y * scale, np.cos(angle)]) @ self.rotation.T.astype(np.float32)

    def intersect_plane(self, rays: np.ndarray, height: float) -> np.ndarray:
        """Return the (..., 2) world positions at which (..., 3) `rays` descend to `height`."""
        return rays[..., :2] * ((self.mounting_height - height) / np.maximum(-rays[..., 2:], _MIN_DESCENT))

    def project(self, points: ArrayLike) -> np.ndarray:
        """Return the (..., 2) pixel coordinates of (..., 3) world points."""
        local = (np.asarray(points) - self.position) @ self.rotation
        distance = np.hypot(local[..., :1], local[..., 1:2]) + 1e-9
        angle = np.minimum(np.arctan2(distance, local[..., 2:]) * self.lens_factor, _MAX_PROJECTED_ANGLE)
        return local[..., :2] / distance * np.tan(angle) * (self.focal_length / self.lens_factor) + np.divide(
            self.size, 2
        )


def create_camera(
    size: tuple[int, int], mounting_height: float, half_angle: float, lens_factor: float, tilt: float, roll: float = 0.0
) -> Camera:
    """Return a camera that is tilted by `tilt` radians from straight down toward +y, which is up in its image."""
    rotation = create_rotation(0, math.pi + tilt) @ create_rotation(roll)
    return Camera(size, mounting_height, rotation, half_angle, lens_factor)


def sample_camera(rng: np.random.Generator, size: tuple[int, int]) -> Camera:
    """Return a random camera: a fifth are fisheyes, and a quarter are oblique."""
    mounting_height = 2.15 + sample_log_uniform(rng, 0.2, 5.0)
    roll = rng.uniform(-math.pi, math.pi) if rng.random() < 0.3 else rng.normal(0, 0.06)
    if rng.random() < 0.2:
        # A fisheye frame has far more pixels than `size`, so this is a part of one, in any direction.
        mounting_height, half_angle, tilt = rng.uniform(2.3, 3.2), rng.uniform(0.7, 1.35), abs(rng.normal(0, 0.4))
        return create_camera(size, mounting_height, half_angle, rng.uniform(0.05, 0.5), tilt, rng.uniform(0, math.tau))
    # A lens is chosen to cover a door or a corridor at head height, whatever the mounting height.
    half_angle = min(math.atan(sample_log_uniform(rng, 0.65, 3.0) / (mounting_height - 1.55)), 1.05)
    tilt = rng.uniform(0.5, 1.0) if rng.random() < 0.25 else abs(rng.normal(0, 0.35))
    return create_camera(size, mounting_height, half_angle, rng.uniform(0.5, 1), tilt, roll)
