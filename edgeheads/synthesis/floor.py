"""The empty scene: a tiled or photographed floor with lamp reflections."""

from __future__ import annotations

import numpy as np

from edgeheads.environment.opencv import cv2
from edgeheads.synthesis.camera import Camera
from edgeheads.synthesis.sampling import create_rotation, sample_log_uniform, sample_smooth_noise
from edgeheads.synthesis.textures import TextureLibrary

_TEXTURE_SIDE = 384


def render_floor(rng: np.random.Generator, camera: Camera, textures: TextureLibrary) -> np.ndarray:
    """Return a (height, width, 3) float32 background."""
    background = textures.sample_background(rng, camera.size)
    selector = rng.random()
    if selector < 0.25:
        return background
    texture = textures.sample_background(rng, (_TEXTURE_SIDE,) * 2) if selector < 0.4 else _generate_tiles(rng)
    angle = rng.uniform(0, np.pi) if rng.random() < 0.5 else rng.normal(0, 0.04)
    transform = create_rotation(angle)[:2, :2] * sample_log_uniform(rng, 45, 160)  # texels per meter
    coordinates = camera.intersect_plane(camera.rays, 0) @ transform.astype(np.float32) + np.float32(
        rng.uniform(0, 200)
    )
    floor = cv2.remap(texture, coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)  # type: ignore[call-overload]

    # Clutter represents walls and furniture: toward the horizon, and in a part of the rest.
    weight = np.clip(1.5 + 6 * camera.rays[..., 2], 0, 1)
    if rng.random() < 0.5:
        weight = np.maximum(weight, sample_smooth_noise(rng, camera.size, 2) > rng.uniform(0.3, 1.2))
    floor = cv2.blendLinear(background, floor, weight, 1 - weight)
    for _ in range(rng.poisson(0.5)):
        radius = sample_log_uniform(rng, 5, 90)
        x, y = (np.exp(-(((np.arange(side) - rng.uniform(0, side)) / radius) ** 2)) for side in camera.size)
        floor += (np.outer(y, x) * rng.uniform(30, 200))[..., None]
    return floor


def _generate_tiles(rng: np.random.Generator) -> np.ndarray:
    """Return a texture of tiles, planks or carpet."""
    size = (_TEXTURE_SIDE,) * 2
    tile_width, tile_height = (int(sample_log_uniform(rng, 10, 90)) for _ in range(2))
    y = np.arange(_TEXTURE_SIDE)[:, None]
    x = y.T + (y // tile_height % 2) * (tile_width // 2) * (rng.random() < 0.5)
    shading = rng.standard_normal((64, 64), np.float32)[y // tile_height, x // tile_width] * sample_log_uniform(
        rng, 0.01, 0.2
    )
    shading -= rng.uniform(0, 0.5) * ((x % tile_width == 0) | (y % tile_height == 0))
    shading *= rng.random() < 0.65
    for cell_count in (6, 30, 200):
        shading += sample_smooth_noise(rng, size, cell_count) * sample_log_uniform(rng, 0.01, 0.12)
    color = rng.uniform(25, 235) * np.exp(rng.normal(0, 0.09, 3))
    return np.exp(shading)[..., None] * color.astype(np.float32)
