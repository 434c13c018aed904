"""The options of anonymization."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from edgeheads.anonymization.added_boxes import AddedBox
from edgeheads.imaging import ImageArray
from edgeheads.imaging.visualization import BLUR_MARGIN, BlurStyle, blur_boxes
from edgeheads.pipeline.blur_regions import Boxes
from edgeheads.pipeline.options import validate_conf
from edgeheads.utils.errors import InputError

MAX_MARGIN = 5


@dataclass(frozen=True)
class BlurOptions:
    """What to blur, and how.

    Attributes:
        style: "blur", "mosaic" or "solid".
        margin: The fraction of its size by which each head's box is enlarged on each side.
        conf: The minimum score of a blurred detection. None selects half of each detector's `conf`.
        keep_ids: The tracks to leave visible, as numbered on the review page.
        added_boxes: Further regions to blur. They get no margin.
        review_path: The HTML file for the review page, or None for no page.
        threads: The number of frames or images that are processed concurrently. None selects it by core count.

    Raises:
        InputError: If `style`, `margin` or `conf` is invalid.
    """

    style: BlurStyle = "blur"
    margin: float = BLUR_MARGIN
    conf: float | None = None
    keep_ids: Collection[int] = ()
    added_boxes: Sequence[AddedBox] = ()
    review_path: Path | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.style not in get_args(BlurStyle):
            raise InputError(f"style must be one of {', '.join(get_args(BlurStyle))}, not {self.style!r}")
        if not 0 <= self.margin <= MAX_MARGIN:
            raise InputError(f"margin must be from 0 to {MAX_MARGIN} head sizes, not {self.margin!r}")
        validate_conf(self.conf)

    def blur_image(self, image: ImageArray, regions: Boxes, time: float | None = None) -> Boxes:
        """Blur `regions` and the added boxes in place, and return them all as (N, 4) pixel boxes without margins.

        Args:
            image: (H, W, 3) BGR.
            regions: (N, 4) boxes in pixels.
            time: Seconds since the first frame, or None for a still image, to which every added box applies.
        """
        added = [box.interpolate_box(time) for box in self.added_boxes if time is None or box.contains_time(time)]
        added_xyxy = np.array(added, np.float32).reshape(-1, 4)
        blur_boxes(image, regions, self.style, self.margin)
        blur_boxes(image, added_xyxy, self.style, 0)
        return np.concatenate([regions, added_xyxy])
