"""The detection loss: quality focal loss on IoU-aware scores, GIoU loss on boxes, and optional distillation."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from edgeheads.ops.boxes import box_iou, generalized_box_iou
from edgeheads.training.assigner import assign_targets
from edgeheads.training.config import AssignerConfig, LossConfig
from edgeheads.training.prior_grid import Predictions, PriorGrid
from edgeheads.training.targets import LossWeights, Targets


class DetectionLoss:
    """The loss of a network that predicts at the priors of `grid`."""

    def __init__(self, grid: PriorGrid, config: LossConfig, assigner_config: AssignerConfig) -> None:
        self._grid, self._config, self._assigner_config = grid, config, assigner_config

    def compute_loss(
        self, predictions: Predictions, targets: Targets, weights: LossWeights, teacher: Predictions | None = None
    ) -> Tensor:
        """Return the scalar loss of a batch, normalized by the total weight of its positive priors.

        Args:
            predictions: The decoded output of the network in training.
            targets: The ground truth.
            weights: The factors on each prior's loss terms. They do not affect the normalizer.
            teacher: A teacher's predictions at the same positions. They count in ignored regions too.
        """
        config = self._config
        boxes, logits = predictions.boxes, predictions.logits * config.logit_scale
        with torch.no_grad():
            is_positive, target_boxes = assign_targets(self._grid, boxes, logits, targets, self._assigner_config)
            ious = box_iou(boxes, target_boxes, torch) * is_positive
        target_scores = ((ious - config.zero_score_iou) / (config.full_score_iou - config.zero_score_iou)).clamp(0, 1)
        score_weights = torch.where(is_positive, 1.0, weights.negative * ~self._grid.gather_at_priors(targets.ignored))
        box_weights = ious + config.box_weight_offset * is_positive
        box_losses = config.box_weight * (1 - generalized_box_iou(boxes, target_boxes, torch)) * box_weights
        total = ((quality_focal_loss(logits, target_scores) * score_weights + box_losses) * weights.label).sum()
        if teacher is not None:
            teacher_scores = (teacher.logits * config.logit_scale).sigmoid()
            teacher_box_losses = (1 - generalized_box_iou(boxes, teacher.boxes, torch)) * teacher_scores.square()
            distillation_losses = quality_focal_loss(logits, teacher_scores) + teacher_box_losses
            total = total + config.distillation_weight * (distillation_losses * weights.teacher).sum()
        # The lower bound keeps a batch with few heads from producing a very large gradient.
        return total / box_weights.sum().clamp(min=len(boxes))


def quality_focal_loss(logits: Tensor, target_scores: Tensor) -> Tensor:
    """Return the elementwise quality focal loss of Li et al. (2020), with an exponent of 2."""
    cross_entropy = binary_cross_entropy_with_logits(logits, target_scores, reduction="none")
    return cross_entropy * (logits.sigmoid() - target_scores).square()
