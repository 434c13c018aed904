"""Patch sampling and template matching."""

from __future__ import annotations

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64

from edgeheads.kernels.numba_jit import compile_kernel


def sample_patches(
    image: np.ndarray, centers: np.ndarray, extents: np.ndarray, shape: tuple[int, ...], tap_count: int
) -> np.ndarray:
    """Resample rectangular regions of an image to patches of one shape.

    The cost is independent of the size of the regions and of the image. Borders are replicated. A region that moves by
    an integer number of pixels is sampled at the same offsets.

    Args:
        image: (height, width, 3) uint8 BGR.
        centers: (N, 2) x and y of the regions, in pixels.
        extents: Their widths and heights in pixels, broadcastable to (N, 2).
        shape: (H, W) for grayscale patches, or (H, W, 3) for BGR.
        tap_count: A patch pixel is the mean of `tap_count` × `tap_count` image pixels.

    Returns:
        (N, *shape) float32, from 0 to 255.
    """
    pixels = np.ascontiguousarray(image).view()
    pixels.flags.writeable = False  # one Numba signature then serves writable and read-only frames
    regions = np.empty((len(centers), 4))
    regions[:, :2], regions[:, 2:] = centers, extents
    patches = np.empty((len(centers), *shape[:2], 1 if len(shape) == 2 else 3), f32)
    offsets = np.empty(shape[1] * tap_count, u64)  # scratch space: the byte offset of each tap within an image row
    _sample_regions(pixels.reshape(-1), image.shape[1], regions, tap_count, patches, offsets)
    return patches.reshape(len(centers), *shape)


@compile_kernel
def _sample_regions(
    pixels: np.ndarray, width: int, regions: np.ndarray, tap_count: int, patches: np.ndarray, offsets: np.ndarray
) -> None:
    count, row_count, column_count, channel_count = patches.shape
    height, tap_weight, unsigned_tap_count = len(pixels) // (3 * width), f32(1 / tap_count**2), u64(tap_count)
    for n in range(count):
        x, y, extent_x, extent_y = regions[n, 0], regions[n, 1], regions[n, 2], regions[n, 3]
        for i in range(column_count * tap_count):
            tap_x = x + extent_x * ((i + 0.5) / (column_count * tap_count) - 0.5)
            offsets[i] = 3 * int(min(max(tap_x, 0.0), width - 1.0))
        for row in range(row_count):
            for column in range(column_count):
                for channel in range(channel_count):
                    patches[n, row, column, channel] = 0
            for i in range(row * tap_count, (row + 1) * tap_count):
                tap_y = y + extent_y * ((i + 0.5) / (row_count * tap_count) - 0.5)
                row_offset = u64(3 * width * int(min(max(tap_y, 0.0), height - 1.0)))
                for column in range(u64(column_count)):
                    blue = green = red = u64(0)
                    for tap in range(unsigned_tap_count):
                        index = row_offset + offsets[column * unsigned_tap_count + tap]
                        blue += pixels[index]
                        green += pixels[index + u64(1)]
                        red += pixels[index + u64(2)]
                    if channel_count == 1:
                        patches[n, row, column, 0] += f32(np.int32(blue + green + green + red)) * f32(0.25) * tap_weight
                    else:
                        patches[n, row, column, 0] += f32(blue) * tap_weight
                        patches[n, row, column, 1] += f32(green) * tap_weight
                        patches[n, row, column, 2] += f32(red) * tap_weight


def correlate_templates(patches: np.ndarray, templates: np.ndarray) -> np.ndarray:
    """Compute the normalized cross-correlation of each template with its patch, at every valid offset.

    Args:
        patches: (N, H, W) float32 gray levels.
        templates: (N, h, w) float32 gray levels.

    Returns:
        (N, H - h + 1, W - w + 1) values from -1 to 1. A uniform region gives 0.
    """
    (count, height, width), (_, row_count, column_count) = patches.shape, templates.shape
    correlations = np.empty((count, height - row_count + 1, width - column_count + 1), f32)
    _compute_correlations(patches, np.ascontiguousarray(templates), correlations)
    return correlations


@compile_kernel
def _compute_correlations(patches: np.ndarray, templates: np.ndarray, correlations: np.ndarray) -> None:
    count, row_count, column_count = templates.shape
    area = f32(row_count * column_count)
    for n in range(count):
        template_mean = template_energy = f32(0)
        for y in range(row_count):
            for x in range(column_count):
                template_mean += templates[n, y, x] / area
                template_energy += templates[n, y, x] * templates[n, y, x]
        # One gray level of noise in each variance keeps uniform regions from matching by chance.
        template_energy += area * (f32(1) - template_mean * template_mean)
        for top in range(correlations.shape[1]):
            for left in range(correlations.shape[2]):
                window_sum = window_energy = dot_product = f32(0)
                for row in range(u64(row_count)):
                    for column in range(u64(column_count)):
                        value = patches[n, u64(top) + row, u64(left) + column]
                        window_sum += value
                        window_energy += value * value
                        dot_product += value * templates[n, row, column]
                norm = np.sqrt(template_energy * (window_energy - window_sum**2 / area + area))
                correlations[n, top, left] = (dot_product - window_sum * template_mean) / norm
