"""Variational optical flow (Brox et al., 2004) on a stack of images: one whole frame, or many small patches.

The flow w = (u, v) minimizes

    θΨ(|I₂(x+w) - I₁(x)|² + γ|∇I₂(x+w) - ∇I₁(x)|²) + αΨ(|∇u|² + |∇v|²),    Ψ(s²) = √(s² + ε²),

coarse to fine. The weight θ = 1 / √(|∇I|² + γ|∇²I|² + ζ²) is an addition: it expresses the data term in pixels, so one
α suits dark and bright scenes. Each warp linearizes the energy at the current flow, freezes Ψ' and θ, and relaxes the
linear system.

The inner loops run over the flattened stack, so they vectorize as well on small patches as on a frame. The smoothness
weights are zero across each image's border, which keeps the images independent.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64

from edgeheads.kernels.image_ops import blur_images, differentiate_images, resize_images, warp_images
from edgeheads.kernels.numba_jit import compile_kernel


@dataclass(frozen=True)
class FlowSettings:
    """Weights of the energy, for gray levels from 0 to 255, and the solver's iteration counts.

    With `warp_count` and `finest_warp_count` both 0, the flow is zero everywhere.
    """

    alpha: float = 0.55
    """Weight of the smoothness term."""
    gamma: float = 7.0
    """Weight of gradient constancy, relative to intensity constancy."""
    zeta: float = 5.0
    """Regularizer of the contrast normalization θ, in gray levels per pixel."""
    data_epsilon: float = 2.0
    """ε of the data term, in gray levels."""
    flow_epsilon: float = 0.03
    """ε of the smoothness term, in pixels per pixel."""
    min_level_size: int = 8
    """The pyramid has no downsampled level with a side of fewer pixels."""
    warp_count: int = 6
    """Warps at each level except the finest, where they cost most and gain least."""
    finest_warp_count: int = 3
    sweep_count: int = 16
    """Relaxation sweeps per warp. It must be even, because the sweeps alternate between two buffers."""
    momentum: float = 1.8


def solve_flow(first: np.ndarray, second: np.ndarray, settings: FlowSettings) -> np.ndarray:
    """Compute the flow from each image of `first` to the corresponding image of `second`.

    Args:
        first: (N, H, W) finite gray levels.
        second: The same shape.
        settings: The energy's weights and the iteration counts.

    Returns:
        (2, N, H, W) float32 displacements in pixels: u, then v.
    """
    return _solve_level(np.concatenate([first, second], dtype=f32), settings.finest_warp_count, settings)


def _solve_level(images: np.ndarray, warp_count: int, settings: FlowSettings) -> np.ndarray:
    """Return the flow from the first half of `images` to the second, initialized at half the resolution."""
    _, height, width = images.shape
    shape, size = (len(images) // 2, height, width), images.size // 2
    # A margin of zeros lets the flat loops read the neighbors of the first and last rows.
    margin = -(-width // 16) * 16
    state = np.zeros((6, size + 2 * margin), f32)
    u, v, previous_u, previous_v, right_weights, down_weights = state
    flow = state[:2, margin:-margin].reshape(2, *shape)
    if min(height, width) >= 2 * settings.min_level_size:
        downsampled = np.empty((len(images), (height + 1) // 2, (width + 1) // 2), f32)
        resize_images(blur_images(images), downsampled, 1.0)
        coarse_flow = _solve_level(downsampled, settings.warp_count, settings)
        resize_images(coarse_flow[0], flow[0], width / coarse_flow.shape[3])
        resize_images(coarse_flow[1], flow[1], height / coarse_flow.shape[2])

    planes = np.empty((3, *images.shape), f32)
    planes[0] = images
    differentiate_images(images, planes[1], vertical=False)
    differentiate_images(images, planes[2], vertical=True)
    terms, system = np.empty((9, *shape), f32), np.empty((5, size), f32)
    has_right, has_down = np.ones((2, size), f32)
    has_right[width - 1 :: width] = has_down.reshape(shape)[:, -1] = 0
    # Views are created outside the loop, because Python overhead is significant on small patches.
    inner_u, inner_v, flat_terms, dx, dy = u[margin:], v[margin:], terms.reshape(9, size), terms[3], terms[4]
    dxx, dxy, dyy = terms[6], terms[7], terms[8]
    weights = (right_weights, down_weights)
    for _ in range(warp_count):
        warp_images(planes, inner_u, inner_v, terms)
        differentiate_images(dx, dxx, vertical=False)
        differentiate_images(dx, dxy, vertical=True)
        differentiate_images(dy, dyy, vertical=True)
        _compute_smoothness_weights(u, v, has_right, has_down, *weights, width, settings.alpha, settings.flow_epsilon)
        _assemble_system(
            flat_terms, u, v, *weights, system, width, settings.gamma, settings.data_epsilon, settings.zeta
        )
        _relax_system(system, u, v, previous_u, previous_v, *weights, width, settings.sweep_count, settings.momentum)
    return flow


@compile_kernel
def _compute_smoothness_weights(
    u: np.ndarray,
    v: np.ndarray,
    has_right: np.ndarray,
    has_down: np.ndarray,
    right_weights: np.ndarray,
    down_weights: np.ndarray,
    width: int,
    alpha: float,
    epsilon: float,
) -> None:
    """Write αΨ'(|∇u|² + |∇v|²), by forward differences, as each pixel's weights to its right and lower neighbors."""
    # Unsigned indices avoid Numba's wraparound check, which would prevent vectorization.
    margin, one, row_stride = u64((len(u) - len(has_right)) // 2), u64(1), u64(width)
    for i in range(u64(len(has_right))):
        index = i + margin
        ux, vx, uy, vy = (
            u[index + one] - u[index],
            v[index + one] - v[index],
            u[index + row_stride] - u[index],
            v[index + row_stride] - v[index],
        )
        squared_gradient = has_right[i] * (ux * ux + vx * vx) + has_down[i] * (uy * uy + vy * vy)
        weight = f32(alpha) / np.sqrt(squared_gradient + f32(epsilon * epsilon))
        right_weights[index], down_weights[index] = weight * has_right[i], weight * has_down[i]


@compile_kernel
def _assemble_system(
    terms: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
    right_weights: np.ndarray,
    down_weights: np.ndarray,
    system: np.ndarray,
    width: int,
    gamma: float,
    epsilon: float,
    zeta: float,
) -> None:
    """Solve each pixel's 2×2 equations for its flow: w = M · (weighted sum of the neighbors' flow) + c.

    `terms` holds the output of `warp_images`, then the three second derivatives. A name such as `xz` is an image
    derivative, where z is the change between frames. `system` receives the three entries of the symmetric M, then c.
    """
    margin, one, row_stride, g = u64((len(u) - terms.shape[1]) // 2), u64(1), u64(width), f32(gamma)
    for i in range(u64(terms.shape[1])):
        index = i + margin
        z, xz, yz = terms[0, i], terms[1, i], terms[2, i]
        x, y, xx, xy, yy = terms[3, i], terms[4, i], terms[6, i], terms[7, i], terms[8, i]
        contrast = x * x + y * y + g * (xx * xx + f32(2) * xy * xy + yy * yy) + f32(zeta * zeta)
        weight = terms[5, i] / np.sqrt(contrast * (z * z + g * (xz * xz + yz * yz) + f32(epsilon * epsilon)))
        a11 = weight * (x * x + g * (xx * xx + xy * xy))
        a12 = weight * (x * y + g * xy * (xx + yy))
        a22 = weight * (y * y + g * (xy * xy + yy * yy))
        # The damping keeps the equations solvable where a pixel has neither texture nor neighbors.
        damping = f32(1e-4) * (a11 + a22 + f32(1))
        a11, a22 = a11 + damping, a22 + damping
        b1 = a11 * u[index] + a12 * v[index] - weight * (x * z + g * (xx * xz + xy * yz))
        b2 = a12 * u[index] + a22 * v[index] - weight * (y * z + g * (xy * xz + yy * yz))
        weight_sum = (
            right_weights[index] + right_weights[index - one] + down_weights[index] + down_weights[index - row_stride]
        )
        a11, a22 = a11 + weight_sum, a22 + weight_sum
        inverse = f32(1) / (a11 * a22 - a12 * a12)
        m11, m12, m22 = a22 * inverse, -a12 * inverse, a11 * inverse
        system[0, i], system[1, i], system[2, i] = m11, m12, m22
        system[3, i], system[4, i] = m11 * b1 + m12 * b2, m12 * b1 + m22 * b2


@compile_kernel
def _relax_system(
    system: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
    previous_u: np.ndarray,
    previous_v: np.ndarray,
    right_weights: np.ndarray,
    down_weights: np.ndarray,
    width: int,
    sweep_count: int,
    momentum: float,
) -> None:
    """Run Jacobi sweeps with momentum, which vectorize, unlike Gauss-Seidel sweeps.

    Each sweep overwrites the second-to-last iterate. The sweeps advance as a wavefront, one block apart, so that a
    block is loaded into the cache once for all of them.
    """
    size = system.shape[1]
    margin, one, row_stride = u64((len(u) - size) // 2), u64(1), u64(width)
    block_size = max(width, 1024)
    for wavefront in range(0, size + sweep_count * block_size, block_size):
        for sweep in range(sweep_count):
            start = wavefront - sweep * block_size
            if 0 <= start < size:
                relaxation = f32(momentum if sweep else 1.0)
                for i in range(u64(start), u64(min(start + block_size, size))):
                    index = i + margin
                    east, west, south, north = (
                        right_weights[index],
                        right_weights[index - one],
                        down_weights[index],
                        down_weights[index - row_stride],
                    )
                    sum_u = (
                        east * u[index + one]
                        + west * u[index - one]
                        + south * u[index + row_stride]
                        + north * u[index - row_stride]
                    )
                    sum_v = (
                        east * v[index + one]
                        + west * v[index - one]
                        + south * v[index + row_stride]
                        + north * v[index - row_stride]
                    )
                    new_u = system[0, i] * sum_u + system[1, i] * sum_v + system[3, i]
                    new_v = system[1, i] * sum_u + system[2, i] * sum_v + system[4, i]
                    previous_u[index] += relaxation * (new_u - previous_u[index])
                    previous_v[index] += relaxation * (new_v - previous_v[index])
            u, v, previous_u, previous_v = previous_u, previous_v, u, v
