"""Random distributions, rotations and noise that the scene generators share."""

from __future__ import annotations

import math

import numpy as np

from edgeheads.environment.opencv import cv2


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_fabric_color(rng: np.random.Generator) -> np.ndarray:
    """Return a (3,) color. Dark neutrals dominate, as in real crowds, where they hide dark hair."""
    selector = rng.random()
    if selector < 0.42:
        color = rng.uniform(10, 65) * np.exp(rng.normal(0, 0.14, 3))
    elif selector < 0.68:
        color = rng.uniform(80, 250) * np.exp(rng.normal(0, 0.06, 3))
    else:
        color = rng.uniform(25, 230, 3) * rng.uniform(0.45, 1)
    return np.minimum(color, 255)


def sample_smooth_noise(rng: np.random.Generator, size: tuple[int, int], cell_count: int) -> np.ndarray:
    """Return (height, width) float32 noise of about unit variance, with `cell_count` random values along each side."""
    values = rng.standard_normal((cell_count, cell_count), np.float32)
    return cv2.resize(values, size, interpolation=cv2.INTER_CUBIC)


def create_rotation(yaw: float, pitch: float = 0.0, roll: float = 0.0) -> np.ndarray:
    """Return the (3, 3) rotation by `roll` about y, then `pitch` about x, then `yaw` about z, in radians."""
    cos_z, sin_z, cos_x, sin_x = math.cos(yaw), math.sin(yaw), math.cos(pitch), math.sin(pitch)
    cos_y, sin_y = math.cos(roll), math.sin(roll)
    return np.array(
        [
            [cos_z * cos_y - sin_z * sin_x * sin_y, -sin_z * cos_x, cos_z * sin_y + sin_z * sin_x * cos_y],
            [sin_z * cos_y + cos_z * sin_x * sin_y, cos_z * cos_x, sin_z * sin_y - cos_z * sin_x * cos_y],
            [-cos_x * sin_y, sin_x, cos_x * cos_y],
        ]
    )
