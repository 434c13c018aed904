"""Dynamic-k label assignment, similar to SimOTA: a head gets more positive priors the better they already fit it."""

from __future__ import annotations

import torch
from torch import Tensor

from edgeheads.ops.boxes import box_iou
from edgeheads.training.config import AssignerConfig
from edgeheads.training.prior_grid import PriorGrid
from edgeheads.training.targets import Targets

IOU_RESOLUTION = 1000  # conflicts compare IoUs as integers, in steps of 1 / IOU_RESOLUTION


def assign_targets(
    grid: PriorGrid, boxes: Tensor, logits: Tensor, targets: Targets, config: AssignerConfig
) -> tuple[Tensor, Tensor]:
    """Assign heads to priors.

    Args:
        grid: The priors.
        boxes: (batch, priors, 4) predicted xyxy boxes, in crop pixels.
        logits: (batch, priors) predicted logits, after the loss's scaling.
        targets: The ground truth.
        config: The eligibility limits and the terms of the assignment score.

    Returns:
        The (batch, priors) mask of positive priors, and their (batch, priors, 4) target boxes. The target of a negative
        prior is arbitrary but finite.
    """
    device = boxes.device
    target_boxes = torch.where(targets.valid[..., None], targets.boxes, 0.0)
    centers = (target_boxes[..., :2] + target_boxes[..., 2:]) / 2
    sizes = (target_boxes[..., 2:] - target_boxes[..., :2]).clamp(min=1)[:, :, None]
    candidates, spacings = _find_candidates(grid, centers)
    priors = grid.priors[candidates]
    batch_indices = torch.arange(len(boxes), device=device)[:, None, None]

    size_ratios = (sizes / priors[..., 2:]).log().abs().amax(-1).exp()
    radii = torch.maximum(sizes / 2, spacings * config.center_radius)
    distances = ((priors[..., :2] - centers[:, :, None]).abs() / radii).amax(-1)
    fits_anchor = (size_ratios < config.max_anchor_ratio) | (size_ratios == size_ratios.amin(-1, keepdim=True))
    is_eligible = (distances <= 1) & fits_anchor & targets.valid[..., None]
    ious = box_iou(boxes[batch_indices, candidates], target_boxes[:, :, None], torch) * is_eligible
    assignment_scores = (
        (ious + config.score_offset) ** config.iou_exponent
        * (logits[batch_indices, candidates].sigmoid() + config.score_offset).sqrt()
        * (-distances.square()).exp()
    )
    top_scores, top_indices = (assignment_scores * is_eligible).topk(config.max_positive_count)
    top_ious = ious.gather(-1, top_indices)
    dynamic_k = top_ious.sum(-1, keepdim=True).round().clamp(min=1)
    ranks = torch.arange(config.max_positive_count, device=device)
    is_selected = (ranks < dynamic_k) & (top_scores > 0)

    # A prior that several heads select goes to the head that ranks it first, then to the higher IoU. Each key encodes
    # that priority, and the head's index as its remainder.
    head_count = target_boxes.shape[1]
    priorities = ((ranks == 0) + top_ious).mul(IOU_RESOLUTION).long() + 1
    keys = (priorities * head_count + torch.arange(head_count, device=device)[:, None]) * is_selected
    best_keys = torch.zeros_like(logits, dtype=torch.long)
    best_keys.scatter_reduce_(1, candidates.gather(-1, top_indices).flatten(1), keys.flatten(1), "amax")
    return best_keys > 0, target_boxes[batch_indices[..., 0], best_keys % head_count]


def _find_candidates(grid: PriorGrid, centers: Tensor) -> tuple[Tensor, Tensor]:
    """Find the priors at the 3x3 positions around each of the (batch, heads, 2) `centers`, on every level.

    Returns:
        The (batch, heads, candidates) prior indices, and the (candidates, 1) spacing of their positions in pixels.
    """
    device, anchor_count = centers.device, grid.architecture.anchors_per_level
    neighbor_offsets = torch.arange(-1, 2, device=device)
    level_offset, candidates, spacings = 0, [], []
    for level in grid.architecture.levels:
        subcells, cell_count = level.subcells, grid.crop_size // level.stride
        position_count, spacing = cell_count * subcells, level.stride / subcells
        neighbors = (centers / spacing).long().clamp(1, max(1, position_count - 2))[..., None] + neighbor_offsets
        neighbors = neighbors.clamp(max=position_count - 1)
        x, y = neighbors[..., 0, None, :], neighbors[..., 1, :, None]
        positions = ((y // subcells * cell_count + x // subcells) * subcells + y % subcells) * subcells + x % subcells
        indices = level_offset + positions[..., None] * anchor_count + torch.arange(anchor_count, device=device)
        candidates.append(indices.flatten(2))
        spacings.append(torch.full((candidates[-1].shape[-1], 1), spacing, device=device))
        level_offset += position_count**2 * anchor_count
    return torch.cat(candidates, -1), torch.cat(spacings)
