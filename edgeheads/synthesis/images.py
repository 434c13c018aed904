"""Single labeled images, with every scene parameter drawn anew."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageArray
from edgeheads.synthesis.camera import Camera, sample_camera
from edgeheads.synthesis.people import Person, Pose
from edgeheads.synthesis.primitives import Model
from edgeheads.synthesis.props import sample_doorway, sample_prop
from edgeheads.synthesis.renderer import Renderer, Rendering
from edgeheads.synthesis.sampling import sample_log_uniform, sample_smooth_noise
from edgeheads.synthesis.sensor import Sensor
from edgeheads.synthesis.textures import TextureLibrary

IMAGE_SIZE = (416, 320)
MIN_HEAD_VISIBILITY = 0.35
_MIN_HEAD_SIDE = 6  # pixels
_MIN_SPACING = 0.36  # meters between two people
_MAX_DISTANCE = 9.0  # meters from the camera's foot


class LabeledImage(NamedTuple):
    """A BGR image, its (N, 4) xyxy head boxes, and the boxes of heads too small, cut or occluded to learn from."""

    image: ImageArray
    boxes: np.ndarray
    ignored: np.ndarray


def synthesize_image(rng: np.random.Generator, textures: TextureLibrary) -> LabeledImage:
    """Return one random overhead view."""
    camera = sample_camera(rng, IMAGE_SIZE)
    rendering = Renderer(rng, camera, textures).render(_sample_models(rng, camera, textures))
    # A small elastic warp removes the exact elliptical outlines, which a network would otherwise rely on.
    x, y = (np.arange(side, dtype=np.float32) for side in IMAGE_SIZE)
    x_shift, y_shift = (sample_smooth_noise(rng, IMAGE_SIZE, 50) * rng.uniform(0.1, 0.8) for _ in range(2))
    scene = cv2.remap(
        rendering.image, x + x_shift, y[:, None] + y_shift, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
    )
    if rng.random() < 0.3:
        scene = _add_motion_blur(rng, scene, rendering.foreground)
    is_clear = select_clear_heads(rendering)
    is_ignored = ~is_clear & (rendering.head_visibility > 0.05)
    image = Sensor(rng, IMAGE_SIZE).capture(scene)
    return LabeledImage(image, rendering.head_boxes[is_clear], rendering.head_boxes[is_ignored])


def select_clear_heads(rendering: Rendering) -> np.ndarray:
    """Return the (M,) mask of the heads that a detector is expected to find."""
    size = rendering.head_boxes[:, 2:] - rendering.head_boxes[:, :2]
    is_inside = ((rendering.head_centers >= 0) & (rendering.head_centers < rendering.image.shape[1::-1])).all(1)
    return is_inside & (rendering.head_visibility >= MIN_HEAD_VISIBILITY) & (size.max(1) >= _MIN_HEAD_SIDE)


def _sample_position(rng: np.random.Generator, camera: Camera, height: float) -> np.ndarray:
    """Return a floor position whose point at `height` is in view, more often near the center."""
    column, row = (rng.beta(1.6, 1.6, 2) * camera.size).astype(int)
    return camera.intersect_plane(camera.rays[row, column], height)


def _sample_models(rng: np.random.Generator, camera: Camera, textures: TextureLibrary) -> list[Model]:
    positions = [_sample_position(rng, camera, 0.4) for _ in range(int(sample_log_uniform(rng, 1, 10)) - 1)]
    models = [sample_prop(rng, textures, position) for position in positions]
    if rng.random() < 0.3:
        position = _sample_position(rng, camera, 0.5)
        yaw = math.atan2(position[1], position[0]) + math.pi / 2 + rng.normal(0, 0.3)
        models.append(sample_doorway(rng, textures, position, yaw))
    is_crowd = rng.random() < 0.45
    person_count = int(sample_log_uniform(rng, 5, 36) if is_crowd else sample_log_uniform(rng, 1.5, 10))
    common_yaw, yaw_std, prop_count = rng.uniform(0, math.tau), rng.choice([0.4, 3]), len(positions)
    for _ in range(3 * person_count):
        # Positions sampled at waist height also put bodies in view whose heads are outside the image.
        position = _sample_position(rng, camera, 1.55 if rng.random() < 0.75 else 0.8)
        if len(positions) > prop_count and rng.random() < (0.7 if is_crowd else 0.2):
            angle, neighbor = rng.uniform(0, math.tau), positions[rng.integers(prop_count, len(positions))]
            position = neighbor + np.array([math.cos(angle), math.sin(angle)]) * rng.uniform(_MIN_SPACING, 0.7)
        is_free = not positions or np.linalg.norm(positions - position, axis=1).min() >= _MIN_SPACING
        if is_free and len(positions) < prop_count + person_count and np.linalg.norm(position) < _MAX_DISTANCE:
            positions.append(position)
            models.append(
                Person(rng, textures).build_model(_sample_pose(rng, position, rng.normal(common_yaw, yaw_std)))
            )
    return models


def _sample_pose(rng: np.random.Generator, position: np.ndarray, yaw: float) -> Pose:
    lean = rng.uniform(0.25, 0.9) if rng.random() < 0.08 else rng.uniform(-0.04, 0.2)
    head_angles = (rng.normal(0, 0.45), rng.normal(-0.18, 0.27) - 0.6 * lean, rng.normal(0, 0.1))
    return Pose(position, yaw, rng.uniform(-0.48, 0.48) * (rng.random() < 0.7), lean, head_angles, rng.random() < 0.06)


def _add_motion_blur(rng: np.random.Generator, scene: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    """Blur the models along one direction, and keep the floor sharp."""
    x, y = np.rint(rng.normal(0, 2.2, 2)).clip(-5, 5).astype(int).tolist()
    kernel = cv2.line(np.zeros((11, 11), np.float32), (5 - x, 5 - y), (5 + x, 5 + y), 1)
    weight = cv2.dilate(foreground.astype(np.float32), kernel.astype(np.uint8))
    return cv2.blendLinear(cv2.filter2D(scene, -1, kernel / kernel.sum()), scene, weight, 1 - weight)
