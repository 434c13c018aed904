"""The training targets of a batch of crops, which augmentation produces and the loss consumes."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor

MASK_STRIDE = 4  # pixels; mosaic tiles begin and end on its multiples


class Targets(NamedTuple):
    """Ground truth, padded to a static shape.

    Attributes:
        boxes: (batch, heads, 4) xyxy boxes, in crop pixels.
        valid: (batch, heads) which boxes are not padding.
        ignored: (batch, crop / MASK_STRIDE, crop / MASK_STRIDE) where detections are not false positives.
    """

    boxes: Tensor
    valid: Tensor
    ignored: Tensor


class LossWeights(NamedTuple):
    """Factors on the loss terms, each a scalar or a (batch, priors) tensor.

    Attributes:
        label: The factor on the whole label loss.
        negative: A further factor on the label loss of negative priors.
        teacher: The factor on the distillation loss.
    """

    label: Tensor | float = 1.0
    negative: Tensor | float = 1.0
    teacher: Tensor | float = 1.0
