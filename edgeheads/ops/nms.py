"""Non-maximum suppression (NMS), in C++ with the GIL released."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeheads import _native
from edgeheads.utils.errors import InputError


def nms(xyxy: ArrayLike, scores: ArrayLike, iou: float = 0.45) -> NDArray[np.int64]:
    """Apply greedy non-maximum suppression.

    IoU is computed in float32 for float32 boxes, and otherwise in float64. A box without area overlaps nothing.

    Args:
        xyxy: (N, 4) boxes as left, top, right and bottom.
        scores: (N,) scores.
        iou: A box is suppressed if its IoU with a kept box is strictly greater than this, from 0 to 1.

    Returns:
        The (K,) indices of the kept boxes, by descending score. Equal scores keep their input order.

    Raises:
        InputError: A shape is wrong, a value is NaN, a coordinate is infinite, or `iou` is outside 0 to 1.
    """
    try:
        return _native.nms(np.asarray(xyxy), np.asarray(scores), iou)
    except ValueError as error:
        raise InputError(str(error)) from None
