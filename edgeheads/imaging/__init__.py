"""Image decoding, conversion, encoding and drawing. Every image that leaves this package is upright 8-bit BGR."""

from edgeheads.imaging.conversion import MAX_PIXELS, Color, ImageArray, to_bgr
from edgeheads.imaging.decoding import IMAGE_SUFFIXES, ImageLike, as_image, read_image, read_image_size

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "Color",
    "ImageArray",
    "ImageLike",
    "as_image",
    "read_image",
    "read_image_size",
    "to_bgr",
]
