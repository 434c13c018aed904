"""Online hard negative mining: empty images that cause false positives are sampled more, and cropped around them."""

from __future__ import annotations

import torch
from torch import Tensor

from edgeheads.training.augmentation.mosaic import TILE_COUNT, MosaicLayout, map_boxes_to_images
from edgeheads.training.config import HardNegativeConfig
from edgeheads.training.prior_grid import Predictions
from edgeheads.training.sampler import ImageSampler


class HardNegativeMiner:
    """Tracks the highest-scoring false positive of each empty image, without synchronizing with the host.

    An image is empty if it has neither heads nor ignored regions, and its dataset is not distillation-only.

    Args:
        sampler: The sampler to adjust.
        empty_weight: The factor on the loss of negative priors in empty images.
        config: How scores become sampling weights.

    Attributes:
        negative_weights: (N,) factor on the loss of each image's negative priors.
    """

    def __init__(self, sampler: ImageSampler, empty_weight: float, config: HardNegativeConfig) -> None:
        self._sampler, self._config = sampler, config
        self._is_empty = (sampler.cache.label_counts == 0) & (sampler.cache.label_weights > 0)
        self._scores = torch.full_like(sampler.cache.label_weights, config.initial_score)
        self.negative_weights = torch.where(self._is_empty, empty_weight, 1.0)

    @torch.no_grad()
    def update_hard_negatives(self, layout: MosaicLayout, prior_tiles: Tensor, predictions: Predictions) -> None:
        """Record the false positives of a batch, and update the sampler. Empty images keep their total weight.

        Args:
            layout: The tiles of the batch.
            prior_tiles: (batch, priors) index of the tile that is visible at each prior.
            predictions: The network's predictions for the batch.
        """
        config, image_indices = self._config, layout.image_indices
        is_in_tile = prior_tiles[:, None] == torch.arange(TILE_COUNT, device=prior_tiles.device)[:, None]
        # A tile that is not visible scores -1. A NaN would make the sampling distribution invalid.
        scores = predictions.logits.sigmoid().nan_to_num(0.0)
        tile_scores, prior_indices = torch.where(is_in_tile, scores[:, None], -1.0).max(-1)
        decayed_scores = self._scores[image_indices] * torch.where(tile_scores < 0, 1.0, config.score_decay)
        self._scores.index_copy_(0, image_indices.flatten(), decayed_scores.flatten())
        self._scores.scatter_reduce_(0, image_indices.flatten(), tile_scores.flatten(), "amax")

        is_hardest = self._is_empty[image_indices] & (tile_scores == self._scores[image_indices])
        boxes = predictions.boxes.gather(1, prior_indices[..., None].expand(-1, -1, 4))
        self._sampler.set_hard_negatives(image_indices, map_boxes_to_images(layout, boxes), is_hardest)

        base_weights = self._sampler.base_weights
        empty_weights = base_weights * self._is_empty
        weights = empty_weights * (config.min_sampling_weight + (self._scores / config.max_score).clamp(max=1).square())
        # The sum is 0 when no empty image is resident.
        weights = weights * empty_weights.sum() / weights.sum().clamp(min=1e-30)
        self._sampler.set_weights(torch.where(self._is_empty, weights, base_weights))
