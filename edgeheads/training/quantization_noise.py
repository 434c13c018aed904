"""Activation noise that imitates INT8 rounding, so that the network learns to tolerate it."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from edgeheads.model.blocks import Conv, Residual
from edgeheads.model.network import Network

INT8_STEP_COUNT = 255  # between 0 and the maximum of an unsigned activation
# The exporter's rule for the scale of a channel, relative to the largest channel of its tensor.
MIN_CHANNEL_RANGE = 1 / 16
CHANNEL_RANGE_EXPONENT = 0.75


def add_quantization_noise(activations: Tensor, strength: float) -> Tensor:
    """Return (batch, channels, height, width) `activations` plus uniform noise, `strength` quantization steps wide.

    Each channel's step comes from its maximum in the batch. Zeros stay exact, as they do in INT8, and the gradient
    passes unchanged.
    """
    magnitudes = activations.detach().abs()
    channel_maxima = magnitudes.amax((0, 2, 3), keepdim=True).float()
    maximum = channel_maxima.amax().clamp(min=1e-12)
    ranges = (channel_maxima / maximum).clamp(min=MIN_CHANNEL_RANGE) ** CHANNEL_RANGE_EXPONENT * maximum
    widths = (ranges * (strength / INT8_STEP_COUNT)).to(activations.dtype)
    return activations + (torch.rand_like(magnitudes) - 0.5) * widths * (magnitudes > 0)


def register_quantization_noise(network: Network, strength: float) -> None:
    """Add noise to the output of each convolution and residual sum of the stride-4 stage, through forward hooks."""

    def add_noise(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        return add_quantization_noise(output, strength)

    for module in network.stages[0].modules():
        if isinstance(module, (Conv, Residual)):
            module.register_forward_hook(add_noise)
