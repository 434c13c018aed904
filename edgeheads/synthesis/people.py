"""Random people: an appearance that stays fixed, and a model of it in any pose. Dimensions are of a 1.72 m adult."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from edgeheads.synthesis.primitives import BOX, CLOTH, CYLINDER, HAIR, RIGID, SCALP, SKIN, Model, create_material
from edgeheads.synthesis.sampling import create_rotation, sample_fabric_color, sample_log_uniform
from edgeheads.synthesis.textures import TextureLibrary

_HAIR_COLORS = {
    (14, 13, 14): 0.24,
    (26, 28, 34): 0.2,
    (34, 44, 62): 0.15,
    (52, 74, 104): 0.11,
    (104, 144, 176): 0.11,
    (42, 70, 140): 0.04,
    (122, 122, 126): 0.09,
    (200, 202, 204): 0.06,
}
_SKIN_TONES = np.array([(180, 194, 234), (140, 168, 216), (106, 138, 188), (72, 98, 144), (44, 58, 88)])
_HEAD_STYLES = {"short": 0.27, "long": 0.17, "tied": 0.1, "curly": 0.07, "bald": 0.13, "hat": 0.17, "hood": 0.09}
_HEAD_RADII = np.array([0.082, 0.1, 0.114])
_THIGH_LENGTH, _HIP_HEIGHT = 0.43, 0.92


@dataclass(frozen=True)
class Pose:
    """Angles are in radians, and `position` is x and y on the floor.

    Attributes:
        stride: The swing of the right leg, positive forward. The other limbs follow it.
        lean: The forward tilt of the trunk at the hips.
        head_angles: Yaw, pitch and roll of the head. A negative pitch looks down.
    """

    position: np.ndarray
    yaw: float
    stride: float = 0.0
    lean: float = 0.0
    head_angles: tuple[float, float, float] = (0.0, 0.0, 0.0)
    is_seated: bool = False


def sample_cloth_material(rng: np.random.Generator, textures: TextureLibrary, surface: int = CLOTH) -> np.ndarray:
    """Return a plain, patterned or photographed material."""
    return create_material(
        surface,
        sample_fabric_color(rng),
        texture_index=textures.sample_cloth_index(rng),
        texture_weight=rng.uniform(0.5, 1) if rng.random() < 0.55 else rng.uniform(0, 0.15),
        texture_scale=sample_log_uniform(rng, 70, 240),
        noise_amplitude=rng.uniform(0.04, 0.3) if surface == CLOTH else rng.uniform(0, 0.08),
        noise_offset=rng.uniform(0, 256),
        specular=sample_log_uniform(rng, 2, 35 if surface == CLOTH else 90),
        roughness=rng.uniform(0.03, 0.16) * (surface == CLOTH),
    )


class Person:
    """One random appearance. The trunk and the head are rigid, and the limbs follow the pose."""

    def __init__(self, rng: np.random.Generator, textures: TextureLibrary) -> None:
        self._scale = rng.uniform(0.62, 0.85) if rng.random() < 0.06 else rng.uniform(0.89, 1.1)
        self._girth = rng.uniform(0.88, 1.35)
        tone = rng.triangular(0, 0.6, len(_SKIN_TONES) - 1)
        skin_color = [np.interp(tone, range(len(_SKIN_TONES)), channel) for channel in _SKIN_TONES.T]
        self._skin = create_material(SKIN, skin_color * np.exp(rng.normal(0, 0.04, 3)), specular=rng.uniform(5, 45))
        self._top, self._trousers, self._shoes = (sample_cloth_material(rng, textures) for _ in range(3))
        self._forearm = self._skin if rng.random() < 0.3 else self._top
        self._shin = self._skin if rng.random() < 0.15 else self._trousers
        # For each arm: abduction, shoulder flexion, elbow flexion and inward turn of the forearm.
        self._arm_angles = rng.uniform((0.05, -0.15, 0.1, 0), (0.35, 0.25, 0.7, 0.3), (2, 4))
        is_raised = rng.random(2) < 0.3
        self._arm_angles[is_raised] = rng.uniform((0.05, 0, 0.9, 0), (0.7, 0.9, 2.0, 1.1), (is_raised.sum(), 4))
        self._carried = [sample_cloth_material(rng, textures) if rng.random() < 0.14 else None for _ in range(2)]
        self._bag_radii = rng.uniform((0.04, 0.08, 0.08), (0.14, 0.22, 0.22))
        self._trunk = self._sample_trunk(rng, textures)
        self._head = self._sample_head(rng, textures)

    def build_model(self, pose: Pose) -> Model:
        """Return this person's primitives in `pose`."""
        model = Model(pose.position, pose.yaw, self._scale)
        hip_height = 0.52 if pose.is_seated else _HIP_HEIGHT - 0.12 * pose.stride**2
        hips, trunk_rotation = np.array([0, 0, hip_height]), create_rotation(-0.3 * pose.stride, -pose.lean)
        _attach(model, self._trunk, hips, trunk_rotation)
        head_rotation = create_rotation(*pose.head_angles)
        neck = hips + trunk_rotation @ (0, 0.015, 0.585)
        _attach(model, self._head, neck + head_rotation @ (0, 0.025, 0.1), head_rotation)
        for side, arm_angles, bag in zip((-1, 1), self._arm_angles, self._carried, strict=True):
            abduction, flexion, bend, turn = arm_angles.tolist()
            flexion -= 0.8 * side * pose.stride * (bend < 0.9)
            shoulder = hips + trunk_rotation @ (side * 0.165 * self._girth, 0, 0.445)
            elbow = shoulder + create_rotation(0, flexion, -side * abduction)[:, 2] * -0.29
            forearm = -create_rotation(side * turn, flexion + bend)[:, 2]
            wrist = elbow + 0.25 * forearm
            model.add_primitive(shoulder, 0.06 * self._girth, self._top)
            model.add_segment(shoulder, elbow, 0.052 * self._girth, self._top)
            model.add_segment(elbow, wrist, 0.038 * self._girth, self._forearm)
            model.add_primitive(wrist + 0.07 * forearm, (0.034, 0.05, 0.052), self._skin)
            if bag is not None:
                model.add_primitive(wrist - (-side * 0.04, 0, self._bag_radii[2]), self._bag_radii, bag)

            swing = 1.5 if pose.is_seated else side * pose.stride + 0.08
            hip = hips + np.array([side * 0.088, 0, 0])
            knee = hip - _THIGH_LENGTH * create_rotation(0, swing, -side * 0.04)[:, 2]
            shin_swing = 0.0 if pose.is_seated else min(swing, 1.6 * swing) - 0.15
            ankle = knee - (_THIGH_LENGTH - 0.02) * create_rotation(0, shin_swing)[:, 2]
            model.add_segment(hip, knee, 0.074 * self._girth, self._trousers)
            model.add_segment(knee, ankle, 0.055, self._shin)
            model.add_primitive(ankle + np.array([0, 0.06, -0.035]), (0.048, 0.135, 0.05), self._shoes)
        return model

    def _sample_trunk(self, rng: np.random.Generator, textures: TextureLibrary) -> Model:
        """Return the trunk, collar and backpack, with the origin between the hips."""
        trunk, width, depth = Model(), self._girth, self._girth * rng.uniform(0.9, 1.2)
        trunk.add_primitive((0, -0.01, 0.445), (0.2 * width, 0.095 * depth, 0.085), self._top)
        trunk.add_primitive((0, -0.025, 0.48), (0.12, 0.075, 0.075), self._top)
        trunk.add_primitive((0, 0, 0.3), (0.178 * width, 0.122 * depth, 0.23), self._top)
        trunk.add_primitive((0, 0, 0.08), (0.178 * width, 0.122 * depth, 0.22), self._top)
        trunk.add_primitive((0, 0.01, 0.56), (0.052, 0.054, 0.09), self._skin)
        accessory = sample_cloth_material(rng, textures)
        if rng.random() < 0.2:  # a coat or a skirt
            trunk.add_primitive((0, 0, -0.15), (0.22 * width, 0.17 * depth, rng.uniform(0.3, 0.5)), self._top)
        if rng.random() < 0.45:  # a collar, a scarf or a lowered hood
            center, radii = (0.0, -rng.uniform(0, 0.11), 0.52), rng.uniform((0.075, 0.07, 0.03), (0.135, 0.115, 0.07))
            trunk.add_primitive(center, radii, self._top if rng.random() < 0.6 else accessory)
        if rng.random() < 0.3:  # the shirt in an open jacket
            trunk.add_primitive((0, 0.075 * depth, 0.34), (rng.uniform(0.04, 0.1), 0.06 * depth, 0.19), accessory)
        if rng.random() < 0.3:  # a backpack with straps, or a shoulder bag with one
            sides = (-1, 1) if rng.random() < 0.7 else (int(rng.choice([-1, 1])),)
            center = (0, -0.19 * depth, 0.28) if len(sides) == 2 else (sides[0] * 0.25 * width, -0.06, 0.1)
            trunk.add_primitive(center, rng.uniform((0.1, 0.07, 0.15), (0.18, 0.14, 0.25)), accessory)
            for side in sides:
                trunk.add_primitive((side * 0.12, -0.005, 0.385), (0.03, 0.135 * depth, 0.152), accessory)
        return trunk

    def _sample_head(self, rng: np.random.Generator, textures: TextureLibrary) -> Model:
        """Return the head with its hair or headwear, with the origin at its center."""
        style = str(rng.choice(list(_HEAD_STYLES), p=list(_HEAD_STYLES.values())))
        # A child's head is nearly as large as an adult's.
        radii = _HEAD_RADII * rng.uniform(0.95, 1.13) * rng.uniform(0.95, 1.05, 3) / self._scale**0.6
        hair = _sample_hair_material(rng, textures)
        scalp = hair.copy()
        scalp["surface"], scalp["skin_color"], scalp["hairline"] = SCALP, self._skin["color"], rng.uniform(0.25, 0.72)
        scalp["roughness"] *= 0.5
        if style in ("long", "tied") or rng.random() < 0.15:
            scalp["parting"] = rng.uniform(-0.4, 0.4)
        head = Model()
        if style == "bald":
            scalp["hairline"], scalp["hair_density"] = rng.uniform(0.55, 0.95), rng.uniform(0.25, 1)
            scalp["bald_line"], scalp["roughness"] = rng.uniform(-0.4, 1.3), 0
            scalp["specular"] = rng.uniform(10, 70)
        elif style in ("hat", "hood"):
            fabric = (
                self._top.copy()
                if rng.random() < 0.3 + 0.4 * (style == "hood")
                else sample_cloth_material(rng, textures)
            )
            fabric["roughness"] *= 0.5
            _add_headwear(head, rng, radii, fabric, is_hood=style == "hood")
        else:
            _add_hair(head, rng, radii, hair, style)
        head.add_primitive((0, 0, 0), radii, scalp, is_head=True)
        head.add_primitive(radii * (0, 0.98, -0.18), (0.016, 0.021, 0.028), self._skin)
        for side in (-1, 1):
            head.add_primitive(radii * (side * 0.98, 0, -0.15), (0.011, 0.018, 0.028), self._skin)
        return head


def _attach(model: Model, part: Model, origin: np.ndarray, rotation: np.ndarray) -> None:
    model.shapes += part.shapes
    model.centers.extend(origin + np.array(part.centers) @ rotation.T)
    model.axes.extend(rotation @ np.array(part.axes))
    model.materials += part.materials
    model.head_flags += part.head_flags


def _sample_hair_material(rng: np.random.Generator, textures: TextureLibrary) -> np.ndarray:
    color = rng.choice(np.array(list(_HAIR_COLORS)), p=list(_HAIR_COLORS.values()))
    is_photographed = textures.hair_count > 0 and rng.random() < 0.35
    return create_material(
        HAIR,
        color * rng.uniform(0.8, 1.25) * np.exp(rng.normal(0, 0.05, 3)),
        texture_index=rng.integers(max(textures.hair_count, 1)),
        texture_weight=rng.uniform(0.6, 1) * is_photographed,
        texture_scale=rng.uniform(200, 400),
        noise_amplitude=sample_log_uniform(rng, 0.04, 0.35),
        noise_offset=rng.uniform(0, 256),
        specular=sample_log_uniform(rng, 3, 55),
        roughness=rng.uniform(0.03, 0.2),
    )


def _add_hair(head: Model, rng: np.random.Generator, radii: np.ndarray, hair: np.ndarray, style: str) -> None:
    if style == "curly":
        hair["roughness"] = rng.uniform(0.18, 0.35)
        head.add_primitive(
            radii * (0, -0.28, 0.28), radii * rng.uniform(1.15, 1.5) * (1.1, 0.9, 0.8), hair, is_head=True
        )
    for _ in range(rng.integers(4)):  # tufts that make the outline irregular
        offset = rng.uniform((-0.4, -0.45, 0.25), (0.4, 0.3, 0.5))
        head.add_primitive(radii * offset, radii * rng.uniform(0.6, 0.8, 3), hair, is_head=True)
    if style == "long":
        length = rng.uniform(0.11, 0.24)
        head.add_primitive(
            (0, -0.05, 0.075 - length), (rng.uniform(0.095, 0.13), rng.uniform(0.08, 0.105), length), hair
        )
        for side in (-1, 1):
            if rng.random() < 0.6:
                head.add_primitive((side * 0.075, rng.uniform(-0.02, 0.06), 0.05 - length), (0.04, 0.055, length), hair)
    elif style == "tied":
        length = rng.uniform(0.04, 0.15)
        center = (rng.normal(0, 0.015), -rng.uniform(0.07, 0.14), rng.uniform(0.04, 0.14) - length)
        head.add_primitive(center, (rng.uniform(0.03, 0.055), 0.048, length), hair)


def _add_headwear(head: Model, rng: np.random.Generator, radii: np.ndarray, fabric: np.ndarray, is_hood: bool) -> None:
    if is_hood:
        head.add_primitive(
            radii * (0, -0.2, 0.03), radii * rng.uniform((1.2, 1.05, 1.08), (1.45, 1.2, 1.2)), fabric, is_head=True
        )
        head.add_primitive((0, -0.045, -0.1), (0.115, 0.1, 0.09), fabric)
        return
    selector = rng.random()
    if selector < 0.12:  # a helmet
        fabric["surface"], fabric["specular"], fabric["texture_weight"] = RIGID, rng.uniform(30, 120), 0
    head.add_primitive(
        radii * (0, -0.04, 0.34), radii * (1.08, 1.05, 0.78) * rng.uniform(1, 1.15), fabric, is_head=True
    )
    if selector < 0.55:  # a visor
        rotation = create_rotation(math.pi * (rng.random() < 0.1))
        head.add_primitive(rotation @ (0, 0.095, 0.04), (0.078, rng.uniform(0.05, 0.085), 0.014), fabric)
    elif selector < 0.68:  # a brim
        brim_radius = rng.uniform(0.115, 0.16)
        head.add_primitive((0, 0, 0.035), (brim_radius, brim_radius * 1.1, 0.006), fabric, shape=CYLINDER)
    elif selector < 0.76:  # headphones
        band = create_material(RIGID, sample_fabric_color(rng))
        head.add_primitive((0, 0, 0), (radii[0] * 1.25, 0.02, 0.035), band, shape=BOX)
