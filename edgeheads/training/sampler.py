"""Weighted sampling of cached images, and of the box in each image on which a mosaic tile may be centered."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edgeheads.training.distributions import RandomTensors
from edgeheads.training.image_cache import ImageCache
from edgeheads.utils.errors import InputError
from edgeheads.utils.progress import ProgressCallback


class ImageSampler:
    """Decides which of N images are resident in `cache`, and samples from those. Call `refill_cache` first.

    Args:
        cache: The image cache.
        weights: (N,) relative sampling frequencies.

    Attributes:
        base_weights: (N,) sampling weights of the resident images, and 0 for the others.
        cumulative_probabilities: (N,) the present sampling distribution.
    """

    def __init__(self, cache: ImageCache, weights: NDArray[np.float64]) -> None:
        self.cache = cache
        self._weights = weights
        self.base_weights = torch.zeros(len(weights), dtype=torch.float64, device=cache.device)
        self.cumulative_probabilities = torch.zeros_like(self.base_weights)
        # The extra row absorbs the masked writes of `set_hard_negatives`, which keeps its shapes static.
        self._hard_negative_boxes = torch.zeros(len(weights) + 1, 4, device=cache.device)
        self._has_hard_negative = torch.zeros(len(weights) + 1, dtype=torch.bool, device=cache.device)

    def refill_cache(self, generator: np.random.Generator, on_progress: ProgressCallback | None = None) -> None:
        """Load as many images as fit, by weighted sampling without replacement, and reset the distribution.

        Raises:
            InputError: None of the selected images can be decoded.
        """
        arrival_times = generator.exponential(size=len(self._weights)) / self._weights
        order = np.argsort(arrival_times)
        selected = order[self.cache.pixel_counts[order].cumsum() <= len(self.cache.pixels)]
        resident = self.cache.load_images(selected, on_progress)
        if not resident:
            raise InputError(f"none of the {len(selected)} training images can be decoded")
        # Dividing by each image's inclusion probability preserves every dataset's fraction of the tiles.
        cutoff = np.inf if self.cache.fits_all_images else arrival_times[order[len(selected)]]
        weights = np.zeros_like(self._weights)
        weights[resident] = self._weights[resident] / -np.expm1(-self._weights[resident] * cutoff)
        self.set_weights(self.base_weights.copy_(torch.from_numpy(weights)))

    def set_weights(self, weights: Tensor) -> None:
        """Sample in proportion to the (N,) `weights`, which must be 0 for images that are not resident."""
        cumulative_weights = weights.cumsum(0)
        self.cumulative_probabilities.copy_(cumulative_weights / cumulative_weights[-1])

    def set_hard_negatives(self, image_indices: Tensor, boxes: Tensor, mask: Tensor) -> None:
        """Make `boxes` the focus of images without heads.

        Args:
            image_indices: (...) image indices.
            boxes: (..., 4) center and size, in image coordinates.
            mask: (...) which entries to store.
        """
        rows = torch.where(mask, image_indices, len(self._weights)).flatten()
        self._hard_negative_boxes.index_copy_(0, rows, boxes.flatten(0, -2))
        self._has_hard_negative.index_fill_(0, rows, True)

    def sample_images(self, random: RandomTensors) -> tuple[Tensor, Tensor, Tensor]:
        """Sample images with replacement, and a focus box in each: a random head, or else its hard negative.

        Returns:
            The (...) image indices, in the shape of `random`; the (..., 4) center and size of each focus box, in image
            coordinates; and a (...) mask of the images that have one.
        """
        cache = self.cache
        image_indices = torch.searchsorted(self.cumulative_probabilities, random.uniform().double(), right=True)
        head_counts = cache.head_counts[image_indices]
        heads = cache.labels[cache.label_offsets[image_indices] + (random.uniform() * head_counts).long()]
        has_heads = head_counts > 0
        focus_boxes = torch.where(has_heads[..., None], heads[..., :4], self._hard_negative_boxes[image_indices])
        return image_indices, focus_boxes, has_heads | self._has_hard_negative[image_indices]
