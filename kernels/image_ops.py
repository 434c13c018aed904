"""Image operations of the flow solver, on (N, H, W) float32 stacks. Borders are replicated, so images never mix."""

from __future__ import annotations

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64

from edgeheads.kernels.numba_jit import compile_kernel


def blur_images(images: np.ndarray) -> np.ndarray:
    """Return the images convolved with a 3×3 binomial filter."""
    row_filtered, blurred = np.empty((2, *images.shape), f32)
    _apply_filter(images, row_filtered, False, 0.25, 0.5, 0.25)
    _apply_filter(row_filtered, blurred, True, 0.25, 0.5, 0.25)
    return blurred


def differentiate_images(images: np.ndarray, out: np.ndarray, *, vertical: bool) -> None:
    """Write the central differences along one axis to `out`, which has the shape of `images`."""
    _apply_filter(images, out, vertical, -0.5, 0.0, 0.5)


@compile_kernel
def _apply_filter(
    images: np.ndarray,
    out: np.ndarray,
    vertical: bool,
    previous_weight: float,
    center_weight: float,
    next_weight: float,
) -> None:
    """Apply a three-tap filter along one axis: one flat pass that vectorizes, then a pass that corrects the borders."""
    source, target = images.reshape(-1), out.reshape(-1)
    a, b, c = f32(previous_weight), f32(center_weight), f32(next_weight)
    stride = u64(images.shape[2] if vertical else 1)
    line_length = u64(images.shape[2] * (images.shape[1] if vertical else 1))
    for i in range(stride, u64(len(source)) - stride):
        target[i] = a * source[i - stride] + b * source[i] + c * source[i + stride]
    inner_stride = stride if line_length > stride else u64(0)
    for offset in range(stride):
        for index in range(u64(len(source)) // line_length):
            first = index * line_length + offset
            last = first + line_length - stride
            target[first] = (a + b) * source[first] + c * source[first + inner_stride]
            target[last] = a * source[last - inner_stride] + (b + c) * source[last]


@compile_kernel
def resize_images(images: np.ndarray, out: np.ndarray, gain: float) -> None:
    """Resample the images bilinearly to the shape of `out`, and write them there multiplied by `gain`."""
    count, height, width = images.shape
    scale_y, scale_x = f32(height / out.shape[1]), f32(width / out.shape[2])
    for n in range(count):
        for row in range(out.shape[1]):
            y = max((f32(row) + f32(0.5)) * scale_y - f32(0.5), f32(0))
            y0, y1, fy = u64(int(y)), u64(min(int(y) + 1, height - 1)), y - f32(int(y))
            for column in range(out.shape[2]):
                x = max((f32(column) + f32(0.5)) * scale_x - f32(0.5), f32(0))
                x0, x1, fx = u64(int(x)), u64(min(int(x) + 1, width - 1)), x - f32(int(x))
                top = images[n, y0, x0] + fx * (images[n, y0, x1] - images[n, y0, x0])
                bottom = images[n, y1, x0] + fx * (images[n, y1, x1] - images[n, y1, x0])
                out[n, row, column] = f32(gain) * (top + fy * (bottom - top))


@compile_kernel
def warp_images(planes: np.ndarray, u: np.ndarray, v: np.ndarray, out: np.ndarray) -> None:
    """Warp the second images bilinearly by the flow, and compare them with the first.

    Args:
        planes: (3, 2N, H, W) intensities, x derivatives and y derivatives, of the N first and then the N second images.
        u: The flattened horizontal flow, in pixels, with at least N × H × W values.
        v: The vertical flow, likewise.
        out: (6 or more, N, H, W). It receives the three differences, the means of the two derivatives, and a weight
            that is 1 where the flow stays within the image and falls to 0 one pixel outside it.
    """
    count, height, width = out.shape[1:]
    size, source, terms = u64(count * height * width), planes.reshape(-1), out.reshape(-1)
    x_stride, y_stride = u64(min(width - 1, 1)), u64(width * min(height - 1, 1))
    max_x0, max_y0 = np.int32(max(width - 2, 0)), np.int32(max(height - 2, 0))
    # Until the last loop, the planes of the two means hold each pixel's target coordinates.
    x_plane, y_plane, weight_plane = u64(3) * size, u64(4) * size, u64(5) * size
    for row in range(count * height):
        for column in range(u64(width)):
            pixel = u64(row * width) + column
            terms[x_plane + pixel], terms[y_plane + pixel] = f32(np.int32(column)), f32(row % height)
    for i in range(size):
        target_x, target_y = terms[x_plane + i] + u[i], terms[y_plane + i] + v[i]
        x, y = min(max(target_x, f32(0)), f32(width - 1)), min(max(target_y, f32(0)), f32(height - 1))
        terms[x_plane + i], terms[y_plane + i] = x, y
        terms[weight_plane + i] = max(f32(1) - abs(x - target_x) - abs(y - target_y), f32(0))
    for n in range(count):
        base = u64(n * height * width)
        for i in range(base, base + u64(height * width)):
            x0, y0 = min(np.int32(terms[x_plane + i]), max_x0), min(np.int32(terms[y_plane + i]), max_y0)
            fx, fy = terms[x_plane + i] - f32(x0), terms[y_plane + i] - f32(y0)
            for plane in range(u64(3)):
                index = (plane + plane + u64(1)) * size + base + u64(y0 * width + x0)
                top = source[index] + fx * (source[index + x_stride] - source[index])
                below = index + y_stride
                bottom = source[below] + fx * (source[below + x_stride] - source[below])
                terms[plane * size + i] = top + fy * (bottom - top)
    for i in range(size):
        terms[i] -= source[i]
    for start in (size, size + size):
        for i in range(start, start + size):
            terms[i + size + size] = f32(0.5) * (terms[i] + source[i + start])
            terms[i] -= source[i + start]
