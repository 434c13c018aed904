"""The guarded `cv2` import: a missing OpenCV raises `UnavailableError` with its install command."""

from typing import TYPE_CHECKING

from edgeheads.environment.dependencies import import_opencv

if TYPE_CHECKING:
    import cv2
else:
    cv2 = import_opencv()

__all__ = ["cv2"]
