"""Letterboxing: resizing that keeps the aspect ratio, with padding at the right and bottom."""

from __future__ import annotations

import numpy as np

from edgeheads.environment.opencv import cv2
from edgeheads.imaging.conversion import ImageArray
from edgeheads.model.priors import round_up_to_stride

PAD_VALUE = 114


def compute_resized_shape(height: int, width: int, size: int) -> tuple[int, int]:
    """Return the height and width of an image after its long side is resized to `size` pixels."""
    scale = size / max(height, width)
    return max(1, round(height * scale)), max(1, round(width * scale))


def resize_and_pad(image: ImageArray, resized_shape: tuple[int, int], padded_shape: tuple[int, int]) -> ImageArray:
    """Resize `image`, and pad its right and bottom with `PAD_VALUE`.

    Args:
        image: (H, W, 3) uint8.
        resized_shape: Height and width after resizing.
        padded_shape: Height and width after padding, at least `resized_shape`.

    Returns:
        A new (*padded_shape, 3) uint8 array.
    """
    height, width = resized_shape
    padded = np.empty((*padded_shape, 3), np.uint8)
    padded[height:] = PAD_VALUE
    padded[:height, width:] = PAD_VALUE
    # Area interpolation is several times slower, and no more accurate for a network trained on bilinear resizing.
    cv2.resize(image, (width, height), dst=padded[:height, :width], interpolation=cv2.INTER_LINEAR)
    return padded


def letterbox(image: ImageArray, size: int) -> tuple[ImageArray, tuple[float, float]]:
    """Resize the long side of `image` to `size` pixels, and pad the right and bottom to multiples of 32.

    Returns:
        The (H, W, 3) uint8 network input, and the x and y factors that map its coordinates back to `image`. The
        factors differ because each side is rounded to an integer; using both makes the inverse exact.
    """
    height, width = compute_resized_shape(image.shape[0], image.shape[1], size)
    padded = resize_and_pad(image, (height, width), (round_up_to_stride(height), round_up_to_stride(width)))
    return padded, (image.shape[1] / width, image.shape[0] / height)
