"""Weight averaging: the exponential moving average during training, and the final average with the initial weights."""

from __future__ import annotations

import copy

import torch
from torch import Tensor, nn

from edgeheads.model.network import Network


class ModelEMA:
    """The exponential moving average of the parameters and batch normalization statistics of `network`.

    Attributes:
        network: The averaged copy, in evaluation mode.
    """

    def __init__(self, network: Network) -> None:
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        self._source = network

    def update_average(self, ema_weight: Tensor) -> None:
        """Move the average toward the source network by the scalar fraction `ema_weight`."""
        average_weights(self.network, self._source, ema_weight)


@torch.no_grad()
def average_weights(network: nn.Module, other: nn.Module, fraction: Tensor | float) -> None:
    """Set each floating-point tensor of `network` to `(1 - fraction) * network + fraction * other`, in place."""
    tensors, other_tensors = (
        [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()] for module in (network, other)
    )
    differences = torch._foreach_sub(other_tensors, tensors)
    torch._foreach_mul_(differences, fraction)
    torch._foreach_add_(tensors, differences)
