"""Muon (Jordan et al., 2024) for convolutions: Nesterov momentum, approximately orthogonalized before each step.

`torch.optim.Muon` takes only matrices, one at a time. Here weights with equal filter counts form one zero-padded batch,
so that a step is a few batched products. The padding does not change the result.
"""

from __future__ import annotations

import torch
from torch import Tensor

NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_ITERATIONS = 5
ADAMW_UPDATE_RMS = 0.2  # matching AdamW's update size lets both optimizers use one learning rate


class Muon:
    """The optimizer.

    Args:
        weights: (filters, ...) convolution weights.
        learning_rate: A scalar tensor, which is read at each step.
        dtype: The precision of the orthogonalization.
        momentum: The decay rate of the gradient average.
        weight_decay: The decoupled weight decay.

    Attributes:
        momentum_buffers: One (weights, filters, max filter size) tensor for each filter count, in ascending order.
    """

    def __init__(
        self, weights: list[Tensor], learning_rate: Tensor, dtype: torch.dtype, momentum: float, weight_decay: float
    ) -> None:
        self._learning_rate, self._dtype = learning_rate, dtype
        self._momentum, self._weight_decay = momentum, weight_decay
        filter_counts = sorted({len(weight) for weight in weights})
        self._groups = [[weight for weight in weights if len(weight) == count] for count in filter_counts]
        self.momentum_buffers = [
            group[0].new_zeros(len(group), len(group[0]), max(weight[0].numel() for weight in group))
            for group in self._groups
        ]

    @torch.no_grad()
    def step(self) -> None:
        """Update the weights from their gradients."""
        for group, momentum_buffer in zip(self._groups, self.momentum_buffers, strict=True):
            gradients = torch.zeros_like(momentum_buffer)
            for weight, gradient in zip(group, gradients, strict=True):
                assert weight.grad is not None
                _view_as_weight(gradient, weight).copy_(weight.grad)
            momentum_buffer.lerp_(gradients, 1 - self._momentum)
            directions = _orthogonalize_matrices(gradients.lerp_(momentum_buffer, self._momentum).to(self._dtype))
            updates = directions.float() * self._learning_rate
            torch._foreach_mul_(group, 1 - self._learning_rate * self._weight_decay)
            for weight, update in zip(group, updates, strict=True):
                scale = ADAMW_UPDATE_RMS * max(len(weight), weight[0].numel()) ** 0.5
                weight.sub_(_view_as_weight(update, weight), alpha=scale)


def _view_as_weight(padded_matrix: Tensor, weight: Tensor) -> Tensor:
    return padded_matrix[:, : weight[0].numel()].unflatten(1, weight.shape[1:])


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices
