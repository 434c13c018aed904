"""A cheap measure of how much a view has changed."""

from __future__ import annotations

from edgeheads.environment.opencv import cv2
from edgeheads.imaging.conversion import ImageArray

_THUMBNAIL_SIZE = (64, 48)
_MIN_CHANGE_GRAY_LEVELS = 12  # above sensor and compression noise


def create_thumbnail(image: ImageArray) -> ImageArray:
    """Reduce an (H, W, 3) BGR image to a (48, 64) gray one."""
    return cv2.cvtColor(cv2.resize(image, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY)  # type: ignore[return-value]


def compute_changed_fraction(first: ImageArray, second: ImageArray) -> float:
    """Return the fraction of pixels that differ visibly between two gray images of one shape."""
    return float((cv2.absdiff(first, second) >= _MIN_CHANGE_GRAY_LEVELS).mean())
