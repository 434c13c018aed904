"""The priors (anchor boxes on a grid) that the network's output rows refer to, and the input shapes that they allow.

The output is (batch, priors, 5): x, y, width and height deltas, and a score logit. Priors are ordered by level
(finest first), row, column, sub-row, sub-column and anchor.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from edgeheads.model.architecture import Architecture

Anchors = tuple[tuple[float, float], ...]

ALIGNMENT = 32  # the coarsest stride: input sides are multiples of it


@lru_cache(maxsize=16)
def generate_priors(architecture: Architecture, anchors: Anchors, height: int, width: int) -> NDArray[np.float32]:
    """Return the prior of each output row.

    Args:
        architecture: The network's architecture.
        anchors: Anchor widths and heights in input pixels, finest level first.
        height: Input height in pixels, a multiple of `ALIGNMENT`.
        width: Input width in pixels, a multiple of `ALIGNMENT`.

    Returns:
        (priors, 4) center x, center y, anchor width and anchor height. The array is cached, so do not modify it.
    """
    level_priors = []
    anchors_by_level = np.reshape(anchors, (len(architecture.levels), -1, 2))
    for level, level_anchors in zip(architecture.levels, anchors_by_level, strict=True):
        shape = (height // level.stride, width // level.stride, level.subcells, level.subcells, len(level_anchors))
        row, column, sub_row, sub_column, _ = np.indices(shape, sparse=True)
        priors = np.empty((*shape, 4), np.float32)
        priors[..., 0] = (column + (sub_column + 0.5) / level.subcells) * level.stride
        priors[..., 1] = (row + (sub_row + 0.5) / level.subcells) * level.stride
        priors[..., 2:] = level_anchors
        level_priors.append(priors.reshape(-1, 4))
    return np.concatenate(level_priors)


def compute_widescreen_shape(long_side: int) -> tuple[int, int]:
    """Return the padded input height and width of a 16:9 frame, the most common aspect ratio."""
    return round_up_to_stride(round(long_side * 9 / 16)), round_up_to_stride(long_side)


def round_up_to_stride(length: int) -> int:
    """Round `length` up to a multiple of `ALIGNMENT`."""
    return -(-length // ALIGNMENT) * ALIGNMENT
