"""Models made of ellipsoids, cylinders and boxes, and their materials."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

ELLIPSOID, CYLINDER, BOX = range(3)  # shapes
RIGID, CLOTH, SKIN, HAIR, SCALP = range(5)  # surfaces; SCALP is hair or headwear around a face

MATERIAL_DTYPE = np.dtype(
    [
        ("surface", "i4"),
        ("color", "f4", 3),
        ("texture_index", "i4"),
        ("texture_weight", "f4"),
        ("texture_scale", "f4"),  # texels per meter
        ("noise_amplitude", "f4"),  # of folds or strands, in log brightness
        ("noise_offset", "f4"),
        ("specular", "f4"),  # peak highlight, in gray levels
        ("roughness", "f4"),  # fraction of an ellipsoid's radius that noise removes from its outline
        # The rest describe a SCALP, in coordinates on its unit sphere.
        ("skin_color", "f4", 3),
        ("hairline", "f4"),  # height at the forehead
        ("bald_line", "f4"),  # height above which there is no hair
        ("hair_density", "f4"),
        ("parting", "f4"),  # lateral position
    ]
)
_MATERIAL_DEFAULTS = {"texture_scale": 100.0, "bald_line": 9.0, "hair_density": 1.0, "parting": 9.0}
_IDENTITY = np.eye(3)


def create_material(surface: int, color: ArrayLike, **properties: ArrayLike) -> np.ndarray:
    """Return one record of `MATERIAL_DTYPE`, whose other fields are given by `properties`."""
    material = np.zeros((), MATERIAL_DTYPE)
    for name, value in {**_MATERIAL_DEFAULTS, "surface": surface, "color": color, **properties}.items():
        material[name] = value
    return material


@dataclass
class Model:
    """A person or an object. Each primitive is a unit shape, mapped by `center + axes @ point` to model coordinates.

    Attributes:
        position: The model's origin on the floor, as x and y.
        yaw: Its rotation about z. At 0 it faces +y.
        scale: Its size relative to model coordinates.
        head_flags: Which primitives the head box encloses. An object has none.
    """

    position: ArrayLike = (0.0, 0.0)
    yaw: float = 0.0
    scale: float = 1.0
    shapes: list[int] = field(default_factory=list)
    centers: list[ArrayLike] = field(default_factory=list)
    axes: list[np.ndarray] = field(default_factory=list)
    materials: list[np.ndarray] = field(default_factory=list)
    head_flags: list[bool] = field(default_factory=list)

    def add_primitive(
        self,
        center: ArrayLike,
        radii: ArrayLike,
        material: np.ndarray,
        rotation: np.ndarray = _IDENTITY,
        shape: int = ELLIPSOID,
        is_head: bool = False,
    ) -> None:
        self.shapes.append(shape)
        self.centers.append(center)
        self.axes.append(rotation * radii)
        self.materials.append(material)
        self.head_flags.append(is_head)

    def add_segment(self, start: ArrayLike, end: ArrayLike, radius: float, material: np.ndarray) -> None:
        """Add a cylinder from `start` to `end`, with a sphere at `end`."""
        axis = np.subtract(end, start)
        x, y, z = axis.tolist()
        planar, length = math.hypot(x, z) + 1e-9, math.hypot(x, y, z) + 1e-9
        x_axis = (z / planar, 0, -x / planar)
        y_axis = (-x * y / planar / length, planar / length, -y * z / planar / length)
        rotation = np.array([x_axis, y_axis, (x / length, y / length, z / length)]).T
        self.add_primitive(np.add(start, end) / 2, (radius, radius, length / 2), material, rotation, CYLINDER)
        self.add_primitive(end, radius, material)
