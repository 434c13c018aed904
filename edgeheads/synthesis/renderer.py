"""Rendering of models over a floor, with exact head boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from edgeheads.environment.opencv import cv2
from edgeheads.synthesis.camera import Camera
from edgeheads.synthesis.floor import render_floor
from edgeheads.synthesis.primitives import MATERIAL_DTYPE, Model
from edgeheads.synthesis.ray_casting import NO_HIT, cast_rays, create_noise_table
from edgeheads.synthesis.sampling import create_rotation, sample_log_uniform
from edgeheads.synthesis.shading import shade_pixels
from edgeheads.synthesis.textures import TextureLibrary

_NOISE = create_noise_table()
_CUBE_POINTS = np.array(list(product((-1, 0, 1), repeat=3)), float)  # edge midpoints too: a fisheye bends edges
_SHADOW_DOWNSCALE = 4


@dataclass(frozen=True)
class Rendering:
    """One image before the sensor model, and one row for each model.

    Attributes:
        image: (height, width, 3) float32.
        foreground: (height, width) bool, true where a model is shown.
        head_boxes: (M, 4) xyxy pixels, clipped to the image and including occluded parts.
        head_visibility: (M,) the unoccluded fraction of the head's pixels; 0 if the model has no head in view.
        head_centers: (M, 2) the projection of the head's center, which may be outside the image; NaN without a head.
    """

    image: np.ndarray
    foreground: np.ndarray
    head_boxes: np.ndarray
    head_visibility: np.ndarray
    head_centers: np.ndarray


class Renderer:
    """Renders any number of frames of one camera, with one random floor and light."""

    def __init__(self, rng: np.random.Generator, camera: Camera, textures: TextureLibrary) -> None:
        self._camera, self._atlas = camera, textures.atlas
        self._floor = render_floor(rng, camera, textures)
        light = np.array([*rng.normal(0, 0.55, 2), 1])
        self._light, self._ambient = light / np.linalg.norm(light), rng.uniform(0.3, 0.85)
        self._shadow_strength, self._shadow_sigma = rng.uniform(0, 0.65), sample_log_uniform(rng, 0.4, 6)
        self._occlusion_strength, self._occlusion_sigma = rng.uniform(0.1, 0.65), rng.uniform(1, 4)

    def render(self, models: Sequence[Model]) -> Rendering:
        """Return the image of `models`, and their head boxes."""
        camera, image, model_count = self._camera, self._floor.copy(), len(models)
        primitive_map, depth = np.full(image.shape[:2], -1, np.int32), np.full(image.shape[:2], NO_HIT, np.float32)
        head_boxes = np.tile(np.array([*camera.size, 0, 0], np.float32), (model_count, 1))
        head_areas, head_centers = np.zeros(model_count), np.full((model_count, 2), np.nan)
        if not models:
            return Rendering(image, primitive_map >= 0, head_boxes, head_areas, head_centers)

        counts = [len(model.shapes) for model in models]
        model_indices, model_starts = np.repeat(np.arange(model_count), counts), np.cumsum([0, *counts])
        rotations = np.array([create_rotation(model.yaw) for model in models])
        positions = np.pad([model.position for model in models], ((0, 0), (0, 1)))
        transforms = (rotations * np.array([model.scale for model in models])[:, None, None])[model_indices]
        local_centers = np.array([center for model in models for center in model.centers])
        centers = positions[model_indices] + np.einsum("nij,nj->ni", transforms, local_centers)
        axes = transforms @ np.array([axis for model in models for axis in model.axes])
        shapes = np.concatenate([model.shapes for model in models])
        materials = np.frombuffer(b"".join(m.tobytes() for model in models for m in model.materials), MATERIAL_DTYPE)
        head_indices = np.where(np.concatenate([model.head_flags for model in models]), model_indices, -1)

        inverse_axes = np.linalg.inv(axes)
        origins = np.einsum("nij,nj->ni", inverse_axes, camera.position - centers)
        outline = camera.project(centers[:, None] + _CUBE_POINTS @ axes.transpose(0, 2, 1))
        bounds = np.hstack([outline.min(1) - 1, outline.max(1) + 2]).clip(0, camera.size * 2).astype(np.int64)
        geometry = (shapes, origins, inverse_axes, materials)
        cast_rays(camera.rays, *geometry, bounds, head_indices, _NOISE, primitive_map, depth, head_boxes, head_areas)

        self._add_shadows(image, centers, np.linalg.norm(axes, axis=1).min(1))
        frames = (model_indices, model_starts, positions - camera.position, rotations.transpose(0, 2, 1).copy())
        lighting = (self._light, self._ambient)
        shade_pixels(camera.rays, primitive_map, depth, *geometry, *frames, self._atlas, _NOISE, *lighting, image)
        foreground = primitive_map >= 0
        self._add_ambient_occlusion(image, (camera.mounting_height + depth * camera.rays[..., 2]) * foreground)

        is_head = head_indices >= 0
        pixel_counts = np.bincount(primitive_map[foreground], minlength=len(shapes))
        visible_areas = np.bincount(head_indices[is_head], pixel_counts[is_head], model_count)
        head_centers[head_indices[is_head]] = camera.project(centers[is_head])  # the skull is each head's last part
        return Rendering(image, foreground, head_boxes, visible_areas / np.maximum(head_areas, 1), head_centers)

    def _add_shadows(self, image: np.ndarray, centers: np.ndarray, radii: np.ndarray) -> None:
        """Darken the floor under a disk for each primitive."""
        camera = self._camera
        points = centers - self._light * (centers[:, 2:] / self._light[2])
        pixel_radii = 1.4 * radii * camera.focal_length / np.linalg.norm(points - camera.position, axis=1)
        circles = np.column_stack([camera.project(points), pixel_radii]).clip(-1e4, 1e4) / _SHADOW_DOWNSCALE
        shadow = np.zeros([side // _SHADOW_DOWNSCALE for side in image.shape[:2]], np.float32)
        for x, y, radius in np.rint(circles * 16).astype(int).tolist():
            cv2.circle(shadow, (x, y), radius, self._shadow_strength, -1, shift=4)
        image *= cv2.resize(1 - cv2.GaussianBlur(shadow, (0, 0), self._shadow_sigma), camera.size)[..., None]

    def _add_ambient_occlusion(self, image: np.ndarray, elevation: np.ndarray) -> None:
        """Darken pixels that lie lower than their neighborhood."""
        elevation = elevation.astype(np.float32)
        near, far = (cv2.stackBlur(elevation, (int(self._occlusion_sigma * scale) * 2 + 1,) * 2) for scale in (2, 9))
        occlusion = np.clip(3 * (near - elevation), 0, 0.5) + np.clip(0.9 * (far - elevation), 0, 0.5)
        image *= (1 - self._occlusion_strength * occlusion)[..., None]
