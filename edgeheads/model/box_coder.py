"""Decoding of raw network outputs into boxes and scores. `xp` is `numpy` or `torch`."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

OUTPUT_COLUMNS = 5  # four box deltas and a score logit
LOGIT_INDEX = 4
BOX_GAIN = 0.25  # spreads the box deltas over the range of the logits, so that one INT8 scale suits both
MAX_LOG_SIZE_RATIO = 4  # bounds the logarithm of a box's side over its anchor's side
_MIN_LOGIT = -30.0  # keeps exp() finite


def decode_boxes(raw: Any, priors: Any, xp: ModuleType = np) -> Any:
    """Apply predicted deltas to their priors.

    Args:
        raw: (..., 5) output rows.
        priors: (..., 4) center x, center y, anchor width and anchor height, in input pixels.
        xp: The array module of the arguments.

    Returns:
        (..., 4) xyxy boxes, in input pixels.
    """
    deltas = raw[..., :4] * BOX_GAIN
    centers = priors[..., :2] + deltas[..., :2] * priors[..., 2:]
    half_sizes = priors[..., 2:] * xp.exp(deltas[..., 2:].clip(-MAX_LOG_SIZE_RATIO, MAX_LOG_SIZE_RATIO)) / 2
    return xp.concatenate([centers - half_sizes, centers + half_sizes], -1)


def decode_scores(logits: Any, xp: ModuleType = np) -> Any:
    """Return the sigmoid of `logits`, with the same shape and dtype."""
    return 1 / (1 + xp.exp(-logits.clip(_MIN_LOGIT)))
