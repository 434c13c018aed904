"""Clips of people at a door, with exact head tracks."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from edgeheads.evaluation.crossings import LineCrossing, derive_crossings
from edgeheads.imaging import ImageArray
from edgeheads.synthesis.camera import create_camera
from edgeheads.synthesis.crowd import Traffic, simulate_crowd
from edgeheads.synthesis.images import select_clear_heads
from edgeheads.synthesis.props import sample_prop
from edgeheads.synthesis.renderer import Renderer
from edgeheads.synthesis.sampling import sample_log_uniform
from edgeheads.synthesis.sensor import Sensor
from edgeheads.synthesis.textures import TextureLibrary

Scenario = Literal["sparse", "crowd", "turning", "lingering", "lighting"]
SCENARIOS: tuple[Scenario, ...] = ("sparse", "crowd", "turning", "lingering", "lighting")
CLIP_SIZE = (384, 288)
DOOR_LINE = ((0.0, 0.5), (1.0, 0.5))  # fractions of the frame

_CROSSING_MARGIN = 0.02  # of the frame's width
_HEAD_HEIGHT = 1.6  # meters
_MAX_HALF_LENGTH = 4.5  # meters from the line to where pedestrians appear
_LIGHT_CHANGE_SECONDS = 4.0  # the mean interval between two changes


class ClipFrame(NamedTuple):
    """One frame, with a row for each head whose center is in view.

    Attributes:
        boxes: (N, 4) xyxy pixels.
        visibility: (N,) the unoccluded fraction of each head.
        is_clear: (N,) whether a detector is expected to find it.
    """

    image: ImageArray
    time: float
    track_ids: np.ndarray
    boxes: np.ndarray
    visibility: np.ndarray
    is_clear: np.ndarray


def synthesize_clip(
    rng: np.random.Generator, textures: TextureLibrary, scenario: Scenario, seconds: float, fps: float
) -> Iterator[ClipFrame]:
    """Yield the frames of a fixed camera above a door, which lies on `DOOR_LINE`.

    Args:
        scenario: "sparse" and "crowd" set the traffic. In "turning", half the people turn back before or after the
            line; in "lingering", half stand near it. In "lighting", the illumination changes in steps.
    """
    mounting_height, tilt = rng.uniform(2.6, 4.5), rng.uniform(0, 0.45)
    half_view = sample_log_uniform(rng, 1.3, 2.4)  # meters, at head height
    half_angle = math.atan(half_view / (mounting_height - _HEAD_HEIGHT))
    camera = create_camera(CLIP_SIZE, mounting_height, half_angle, rng.uniform(0.3, 1), tilt, rng.normal(0, 0.03))
    column = camera.rays[[-1, CLIP_SIZE[1] // 2, 0], CLIP_SIZE[0] // 2]
    line_y = camera.intersect_plane(column, _HEAD_HEIGHT)[1, 1]
    near_y, _, far_y = camera.intersect_plane(column, _HEAD_HEIGHT / 2)[:, 1]
    traffic = Traffic(
        line_y,
        (max(near_y - 0.5, line_y - _MAX_HALF_LENGTH), min(far_y + 0.5, line_y + _MAX_HALF_LENGTH)),
        half_width=0.55 * half_view,
        arrival_rate=0.6 if scenario == "crowd" else 0.45,
        max_group_size=4 if scenario == "crowd" else 2,
        turn_probability=0.5 * (scenario == "turning"),
        linger_probability=0.5 * (scenario == "lingering"),
    )
    prop_positions = rng.uniform((0.95, -1), (1.5, 1), (rng.integers(5), 2)) * half_view + (0, line_y)
    props = [sample_prop(rng, textures, position * (rng.choice([-1, 1]), 1)) for position in prop_positions]
    renderer, sensor = Renderer(rng, camera, textures), Sensor(rng.spawn(1)[0], CLIP_SIZE)
    illumination = 1.0
    crowd = simulate_crowd(rng, textures, traffic, 1 / fps)
    for index, pedestrians in enumerate(islice(crowd, round(seconds * fps))):
        if scenario == "lighting" and rng.random() < 1 / (_LIGHT_CHANGE_SECONDS * fps):
            illumination = rng.uniform(0.25, 0.5) if illumination == 1 else 1.0
        rendering = renderer.render([one.person.build_model(one.get_pose()) for one in pedestrians] + props)
        in_view = np.flatnonzero(((rendering.head_centers >= 0) & (rendering.head_centers < CLIP_SIZE)).all(1))
        yield ClipFrame(
            sensor.capture(rendering.image, illumination),
            index / fps,
            np.array([pedestrians[row].track_id for row in in_view], int),
            rendering.head_boxes[in_view],
            rendering.head_visibility[in_view],
            select_clear_heads(rendering)[in_view],
        )


def derive_door_crossings(frames: Iterable[ClipFrame]) -> list[LineCrossing]:
    """Return the true crossings of `DOOR_LINE`, which is named "door"."""
    rows = [
        (frame.time, track_id, *(box[:2] + box[2:]) / 2)
        for frame in frames
        for track_id, box in zip(frame.track_ids, frame.boxes, strict=True)
    ]
    return derive_crossings(rows, np.multiply(DOOR_LINE, CLIP_SIZE), "door", _CROSSING_MARGIN * CLIP_SIZE[0])
