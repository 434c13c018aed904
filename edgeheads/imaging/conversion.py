"""Conversion of image arrays of any channel count and dtype to 8-bit BGR."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from edgeheads.environment.opencv import cv2
from edgeheads.utils.errors import InputError

ImageArray = NDArray[np.uint8]
Color = Literal["bgr", "rgb"]

MAX_PIXELS = 120_000_000  # admits 108-megapixel phone photos
_MAX_OVERSHOOT = 0.1  # fraction of the value range; cubic and Lanczos resampling ring this far beyond it
_BGR_CONVERSIONS = {  # by channel order and channel count
    ("bgr", 4): cv2.COLOR_BGRA2BGR,
    ("rgb", 3): cv2.COLOR_RGB2BGR,
    ("rgb", 4): cv2.COLOR_RGBA2BGR,
}


def check_image_size(width: int, height: int) -> None:
    """Raise `InputError` if the image is empty or has more than `MAX_PIXELS` pixels."""
    if min(width, height) <= 0:
        raise InputError(f"the image is empty ({width}x{height} pixels)")
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}x{height} pixels exceeds the limit of {MAX_PIXELS // 10**6} megapixels")


def to_bgr(image: NDArray[Any], color: Color = "bgr") -> ImageArray:
    """Convert an array to 8-bit BGR. Alpha is dropped.

    Args:
        image: (H, W) or (H, W, 1 to 4). The value range is inferred: 0 to 255 or 65535 for integers, and 0 to 1 or
            255 for floats.
        color: The channel order of `image`.

    Returns:
        (H, W, 3) uint8 BGR. An array that is already in this format is not copied.

    Raises:
        InputError: `color`, the shape, the size or the dtype is invalid, or the value range is ambiguous.
    """
    if color not in ("bgr", "rgb"):
        raise InputError(f"color must be 'bgr' or 'rgb', not {color!r}")
    if image.ndim == 2:
        image = image[..., None]
    if image.ndim != 3 or not 1 <= image.shape[2] <= 4:
        raise InputError(f"image must have shape (height, width) or (height, width, 1 to 4), not {image.shape}")
    height, width, channel_count = image.shape
    check_image_size(width, height)
    if image.dtype != np.uint8:
        channel_count = 3 if channel_count >= 3 else 1  # an opaque alpha channel would distort the inferred range
        image = _convert_to_uint8(image[..., :channel_count])
    if channel_count < 3:
        image = cv2.cvtColor(image[..., 0], cv2.COLOR_GRAY2BGR)
    elif (color, channel_count) in _BGR_CONVERSIONS:
        image = cv2.cvtColor(image, _BGR_CONVERSIONS[color, channel_count])
    return image


def _convert_to_uint8(image: NDArray[Any]) -> ImageArray:
    if image.dtype.kind not in "uif":
        raise InputError(f"image must have an integer or floating-point dtype, not {image.dtype}")
    scaled = np.multiply(image, 255 / _infer_white_level(image), dtype=np.float32)
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)


def _infer_white_level(image: NDArray[Any]) -> int:
    min_value, max_value = float(image.min()), float(image.max())
    if not np.isfinite([min_value, max_value]).all():
        raise InputError("the image contains NaN or infinite values")
    if image.dtype.kind == "f":
        if min_value >= -_MAX_OVERSHOOT and max_value <= 1 + _MAX_OVERSHOOT:
            return 1
        # A maximum of up to 16 can be HDR or standardized data. Only integer values identify a dark 8-bit image.
        if (
            min_value >= -255 * _MAX_OVERSHOOT
            and max_value <= 255 * (1 + _MAX_OVERSHOOT)
            and (max_value > 16 or (min_value >= 0 and _has_only_multiples(image, 1)))
        ):
            return 255
    elif min_value >= 0:
        if max_value <= 255:
            return 255
        # A maximum of up to 4095 can be 10- or 12-bit sensor data. Only multiples of 257 identify a dark 16-bit image.
        if max_value <= 65535 and (max_value > 4095 or _has_only_multiples(image, 257)):
            return 65535
    raise InputError(
        f"the value range of this {image.dtype} image is unclear ({min_value:g} to {max_value:g}): "
        "scale it to uint8, to the full range of uint16, or to floats from 0 to 1"
    )


def _has_only_multiples(image: NDArray[Any], divisor: int) -> bool:
    return not (image % divisor).any()
