"""Preprocessing: from regions of an image to network inputs. INT8 calibration uses it too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from edgeheads.imaging.conversion import ImageArray
from edgeheads.inference.letterbox import resize_and_pad
from edgeheads.inference.tiling import plan_full_frame_region
from edgeheads.structures.region import Region
from edgeheads.utils.errors import InputError


def preprocess_regions(image: ImageArray, regions: Iterable[Region]) -> Iterator[ImageArray]:
    """Crop, resize and pad each region. Consecutive tiles of one scale level reuse one resized image.

    Args:
        image: (H, W, 3) uint8 BGR.
        regions: Regions of `image`.

    Yields:
        For each region, a (*input_shape, 3) uint8 array, which may be a non-contiguous view.

    Raises:
        InputError: A region's crop extends past the image.
    """
    for (crop, resized_shape), group in groupby(regions, attrgetter("crop", "resized_shape")):
        left, top, right, bottom = crop
        if right > image.shape[1] or bottom > image.shape[0]:
            raise InputError(f"region crop {crop} must be inside the {image.shape[1]}x{image.shape[0]} image")
        windows = [(*region.offset, *region.input_shape) for region in group]
        padded_height, padded_width = resized_shape
        for x, y, height, width in windows:
            padded_height, padded_width = max(padded_height, y + height), max(padded_width, x + width)
        padded = resize_and_pad(image[top:bottom, left:right], resized_shape, (padded_height, padded_width))
        for x, y, height, width in windows:
            yield padded[y : y + height, x : x + width]


def preprocess_full_frame(image: ImageArray, size: int) -> ImageArray:
    """Return the (H, W, 3) uint8 network input that a predictor of this `size` makes of the full `image`."""
    return next(preprocess_regions(image, [plan_full_frame_region(image.shape[0], image.shape[1], size)]))
