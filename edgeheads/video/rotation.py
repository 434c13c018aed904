"""Rotation of frames by multiples of 90 degrees."""

from __future__ import annotations

from typing import cast

from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageArray

_ROTATE_CODES = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


def rotate_image(image: ImageArray, degrees: int) -> ImageArray:
    """Return an (H, W, 3) image rotated clockwise by a multiple of 90 `degrees`. For 0, return `image` itself."""
    return cast(ImageArray, cv2.rotate(image, _ROTATE_CODES[degrees % 360])) if degrees % 360 else image
