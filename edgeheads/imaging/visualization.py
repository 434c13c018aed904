"""In-place drawing and blurring of boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgeheads.environment.opencv import cv2
from edgeheads.imaging.conversion import ImageArray

BlurStyle = Literal["blur", "mosaic", "solid"]

BLUR_MARGIN = 0.25  # fraction of the box size, on each side; covers hair, chin and localization error
_BLUR_GRID_SIZE = 3  # a head of any size is reduced to 3x3 colors, too few to represent facial features
_UNTRACKED_COLOR = (80, 220, 40)
_TRACK_COLORS = (
    (255, 170, 40), (40, 160, 255), (200, 90, 255), (40, 230, 230), (230, 230, 60), (110, 110, 255), (255, 140, 170),
)  # fmt: skip
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_boxes(image: ImageArray, xyxy: NDArray[np.float32], ids: NDArray[np.int64], labels: Sequence[str]) -> None:
    """Draw labeled box outlines.

    Args:
        image: (H, W, 3) BGR, modified in place.
        xyxy: (N, 4) boxes, in pixels.
        ids: (N,) track IDs, which select the colors. -1 means untracked.
        labels: N texts. One that is much wider than its box is omitted, since it would cover the neighbors.
    """
    height, width = image.shape[:2]
    thickness = max(1, round(max(height, width) / 800))
    font_scale = 0.2 + 0.15 * thickness
    boxes = np.rint(xyxy.clip(-1, [width, height, width, height])).astype(int).tolist()
    for (left, top, right, bottom), track_id, label in zip(boxes, ids.tolist(), labels, strict=True):
        color = _UNTRACKED_COLOR if track_id < 0 else _TRACK_COLORS[track_id % len(_TRACK_COLORS)]
        cv2.rectangle(image, (left, top), (right, bottom), color, thickness)
        (text_width, text_height), _ = cv2.getTextSize(label, _FONT, font_scale, 1)
        if text_width <= (right - left) * (1.2 if track_id < 0 else 3):
            label_top = max(top - text_height - 3, 0)
            label_bottom = label_top + text_height + 3
            cv2.rectangle(image, (left, label_top), (left + text_width + 1, label_bottom), color, cv2.FILLED)
            cv2.putText(image, label, (left + 1, label_bottom - 2), _FONT, font_scale, (0, 0, 0), 1, cv2.LINE_AA)


def blur_boxes(
    image: ImageArray, xyxy: NDArray[np.float32], style: BlurStyle = "blur", margin: float = BLUR_MARGIN
) -> None:
    """Make the content of each box unrecognizable.

    Args:
        image: (H, W, 3), modified in place.
        xyxy: (N, 4) boxes, in pixels.
        style: "mosaic" draws the box's 3x3 mean colors, "blur" interpolates them bilinearly, and "solid" draws black.
        margin: The fraction of its size by which each box is enlarged on each side.
    """
    interpolation = cv2.INTER_NEAREST if style == "mosaic" else cv2.INTER_LINEAR
    height, width = image.shape[:2]
    margins = (xyxy[:, 2:] - xyxy[:, :2]) * margin
    padded_boxes = np.hstack([np.floor(xyxy[:, :2] - margins), np.ceil(xyxy[:, 2:] + margins)])
    for left, top, right, bottom in padded_boxes.clip(0, [width, height, width, height]).astype(int).tolist():
        region = image[top:bottom, left:right]
        if style == "solid":
            region[:] = 0
        elif region.size:
            # Averaging 8x8 samples per cell makes the cost independent of the box size.
            samples = cv2.resize(region, (8 * _BLUR_GRID_SIZE, 8 * _BLUR_GRID_SIZE), interpolation=cv2.INTER_LINEAR)
            cells = cv2.resize(samples, (_BLUR_GRID_SIZE, _BLUR_GRID_SIZE), interpolation=cv2.INTER_AREA)
            cv2.resize(cells, (right - left, bottom - top), dst=region, interpolation=interpolation)
