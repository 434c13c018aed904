"""Objects without a head: round hard negatives, furniture and walls."""

from __future__ import annotations

import math

import numpy as np

from edgeheads.synthesis.people import sample_cloth_material
from edgeheads.synthesis.primitives import BOX, CLOTH, CYLINDER, RIGID, Model
from edgeheads.synthesis.sampling import create_rotation, sample_log_uniform
from edgeheads.synthesis.textures import TextureLibrary


def sample_prop(rng: np.random.Generator, textures: TextureLibrary, position: np.ndarray) -> Model:
    """Return a random object that stands at `position`."""
    model = Model(position, rng.uniform(0, math.tau))
    material, trim = (sample_cloth_material(rng, textures, RIGID) for _ in range(2))
    kind = rng.choice(["bags", "bollard", "stool", "bin", "case", "rail", "table", "wheel"])
    if kind == "bags":
        material, radius = sample_cloth_material(rng, textures, CLOTH), sample_log_uniform(rng, 0.08, 0.3)
        for _ in range(rng.integers(1, 4)):
            radii = radius * rng.uniform(0.7, 1.4, 3)
            center = (*rng.normal(0, radius * 0.8, 2), radii[2] + rng.uniform(0, 0.4))
            model.add_primitive(center, radii, material, create_rotation(rng.uniform(0, math.tau)))
    elif kind == "bollard":
        radius, height = rng.uniform(0.03, 0.13), rng.uniform(0.5, 1.3)
        model.add_segment((0, 0, 0), (0, 0, height), radius, material)
        model.add_primitive((0, 0, height), radius * rng.uniform(0.8, 1.8), material if rng.random() < 0.6 else trim)
    elif kind == "stool":
        radius, height = rng.uniform(0.13, 0.24), rng.uniform(0.4, 0.85)
        model.add_primitive((0, 0, height), (radius, radius, rng.uniform(0.02, 0.07)), material)
        for x, y in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            model.add_segment((x * radius, y * radius, 0), (x * radius / 2, y * radius / 2, height - 0.05), 0.014, trim)
        if rng.random() < 0.5:
            _add_ring(model, np.array([0, 0, height + rng.uniform(-0.3, 0.2)]), np.eye(3), radius * 1.1, 0.014, trim)
        else:
            model.add_primitive((0, -radius, height + 0.3), (radius, 0.05, 0.22), material)
    elif kind == "bin":
        radius, height = rng.uniform(0.1, 0.3), rng.uniform(0.15, 0.5)
        model.add_primitive((0, 0, height), (radius, radius, height), material, shape=CYLINDER)
        model.add_primitive((0, 0, 2 * height), (0.85 * radius, 0.85 * radius, rng.uniform(0.01, radius)), trim)
    elif kind == "rail":
        length, height, radius = rng.uniform(0.3, 1.5), rng.uniform(0.8, 1.9), rng.uniform(0.014, 0.03)
        model.add_segment((0, 0, 0), (0, 0, height), radius, material)
        model.add_segment((0, 0, height), (length, 0, height - rng.uniform(0, 0.5)), radius, material)
    elif kind == "wheel":
        radius = rng.uniform(0.12, 0.35)
        _add_ring(model, np.array([0, 0, radius]), create_rotation(0, rng.uniform(0, 1.6)), radius, 0.028, material)
    else:
        radii = rng.uniform(0.12, 0.35, 3) if kind == "case" else np.array([*rng.uniform(0.25, 0.6, 2), 0.37])
        model.add_primitive((0, 0, radii[2]), radii, material, shape=BOX)
        for _ in range(rng.integers(4)):
            center = (*(radii[:2] * rng.uniform(-0.7, 0.7, 2)), 2 * radii[2] + 0.03)
            model.add_primitive(center, rng.uniform(0.03, 0.14, 3), sample_cloth_material(rng, textures, RIGID))
    return model


def sample_doorway(rng: np.random.Generator, textures: TextureLibrary, position: np.ndarray, yaw: float) -> Model:
    """Return a wall along the model's x axis, with an opening at `position`."""
    model = Model(position, yaw)
    wall, frame = (sample_cloth_material(rng, textures, RIGID) for _ in range(2))
    wall["texture_scale"] = sample_log_uniform(rng, 15, 80)
    half_width, half_height = rng.uniform(0.45, 1.1), rng.uniform(0.5, 1.05)
    for side in (-1, 1):
        model.add_primitive((side * (half_width + 1.5), 0, half_height), (1.5, 0.05, half_height), wall, shape=BOX)
        model.add_primitive((side * half_width, 0, half_height), (0.05, 0.08, half_height + 0.02), frame, shape=BOX)
    model.add_primitive((0, 0, 0), (half_width, rng.uniform(0.04, 0.4), 0.01), frame, shape=BOX)
    return model


def _add_ring(
    model: Model, center: np.ndarray, rotation: np.ndarray, radius: float, thickness: float, material: np.ndarray
) -> None:
    angles = np.linspace(0, math.tau, 13)
    points = center + radius * np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)]) @ rotation.T
    for start, end in zip(points, points[1:], strict=False):
        model.add_segment(start, end, thickness, material)
