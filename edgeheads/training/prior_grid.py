"""The priors of a square training crop, on the training device."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from edgeheads.model.box_coder import decode_boxes
from edgeheads.model.manifest import Manifest
from edgeheads.model.priors import generate_priors
from edgeheads.training.targets import MASK_STRIDE


class Predictions(NamedTuple):
    """Decoded network output.

    Attributes:
        boxes: (batch, priors, 4) xyxy boxes, in crop pixels.
        logits: (batch, priors) score logits, as the network gives them.
    """

    boxes: Tensor
    logits: Tensor


class PriorGrid:
    """Decodes network output, and looks up per-prior values, for crops of side `crop_size`.

    Attributes:
        priors: (priors, 4) center x, center y, anchor width and anchor height, in crop pixels.
    """

    def __init__(self, manifest: Manifest, crop_size: int, device: torch.device) -> None:
        self.architecture, self.crop_size = manifest.architecture, crop_size
        priors = generate_priors(manifest.architecture, manifest.anchors, crop_size, crop_size)
        self.priors = torch.tensor(priors, device=device)
        columns, rows = (self.priors[:, :2] // MASK_STRIDE).long().T
        self._mask_indices = rows * (crop_size // MASK_STRIDE) + columns

    def decode_output(self, raw: Tensor) -> Predictions:
        """Decode the (batch, priors, 5) network output."""
        return Predictions(decode_boxes(raw, self.priors, torch), raw[..., 4])

    def gather_at_priors(self, masks: Tensor) -> Tensor:
        """Return the (batch, priors) values of (batch, rows, columns) `masks`, whose stride is `MASK_STRIDE`."""
        return masks.flatten(1)[:, self._mask_indices]
