"""Format-independent label types: the `Record` that a parser produces, and the validated `Sample`."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

LabelFormat = Literal["coco", "voc", "yolo", "crowdhuman", "labelme", "cvat"]
Box = tuple[float, float, float, float]  # left, top, right, bottom
EMPTY_BOX: Box = (0, 0, 0, 0)


@dataclass(frozen=True, eq=False)
class Sample:
    """A labeled image. Sizes and boxes are in pixels, after EXIF rotation.

    Attributes:
        path: The image file.
        width: The image width.
        height: The image height.
        boxes: (N, 4) xyxy ground-truth heads.
        ignored: (M, 4) xyxy ignore regions, in which an unmatched detection is not a false positive.
        coco_ids: The image ID and the head category ID, if the labels came from a COCO file.
    """

    path: Path
    width: int
    height: int
    boxes: NDArray[np.float32]
    ignored: NDArray[np.float32]
    coco_ids: tuple[int | str, int | str] | None = None

    def compute_head_sizes(self, size: int = 0) -> NDArray[np.float32]:
        """Return the (N, 2) widths and heights with the image's long side scaled to `size`, or unscaled for 0."""
        return (self.boxes[:, 2:] - self.boxes[:, :2]) * np.float32(size / max(self.width, self.height) or 1)


class Annotation(NamedTuple):
    """One labeled object of any class."""

    box: Box
    class_name: str
    is_ignored: bool = False


@dataclass
class Record:
    """One image's labels as the file states them, before validation against the image.

    Attributes:
        image_path: The image file.
        annotations: The objects of every class.
        declared_size: The width and height that the labels state, or zeros.
        is_normalized: Whether the boxes are fractions of the image size instead of pixels.
        coco_image_id: The image ID in a COCO file.
        coco_category_ids: The category IDs of that file, by class name.
    """

    image_path: Path
    annotations: list[Annotation]
    declared_size: tuple[float, float] = (0, 0)
    is_normalized: bool = False
    coco_image_id: int | str | None = None
    coco_category_ids: dict[str, int | str] = field(default_factory=dict)
