"""The building blocks of DR-Net + MDC, in plain PyTorch. Submodule names are keys of `weights.safetensors`."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from edgeheads.model.architecture import round_up_channels

NEGATIVE_SLOPES = {"relu": 0.0, "leaky": 0.1}
DILATIONS = (1, 2, 4)
_BATCH_NORM_MOMENTUM = 0.03
_MIN_DENSE_HIDDEN_CHANNELS = 32  # the paper's half of the growth rate leaves a narrow block too little capacity


class Conv(nn.Module):
    """Convolution, batch norm, and ReLU or Leaky ReLU. Odd kernels have "same" padding, and even kernels none."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        negative_slope: float,
        kernel_size: int = 1,
        stride: int = 1,
        dilation: int = 1,
    ) -> None:
        super().__init__()
        padding = dilation * (kernel_size // 2) if kernel_size % 2 else 0
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, dilation, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(out_channels, momentum=_BATCH_NORM_MOMENTUM)
        self.activation = nn.LeakyReLU(negative_slope, inplace=True) if negative_slope else nn.ReLU(inplace=True)
        self.negative_slope = negative_slope

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(x)))

    def fuse(self) -> None:
        """Fold the batch norm into the convolution, in place."""
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


def build_bottleneck(in_channels: int, hidden_channels: int, out_channels: int, negative_slope: float) -> nn.Sequential:
    """Return Darknet's 1x1 and 3x3 convolution pair, with `hidden_channels` rounded up for tensor cores."""
    hidden_channels = round_up_channels(hidden_channels)
    return nn.Sequential(
        Conv(in_channels, hidden_channels, negative_slope), Conv(hidden_channels, out_channels, negative_slope, 3)
    )


class Residual(nn.Module):
    """Darknet's residual block: a bottleneck with an identity skip connection."""

    def __init__(self, channels: int, negative_slope: float) -> None:
        super().__init__()
        self.branch = build_bottleneck(channels, channels // 2, channels, negative_slope)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


class Dense(nn.Module):
    """A DenseNet block: each layer receives all earlier feature maps, and adds `growth_rate` channels."""

    def __init__(self, in_channels: int, layer_count: int, growth_rate: int, negative_slope: float) -> None:
        super().__init__()
        hidden_channels = max(growth_rate // 2, _MIN_DENSE_HIDDEN_CHANNELS)
        self.layers = nn.ModuleList(
            build_bottleneck(in_channels + index * growth_rate, hidden_channels, growth_rate, negative_slope)
            for index in range(layer_count)
        )

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = torch.cat([x, layer(x)], 1)
        return x


class MDC(nn.Module):
    """Mixed dilated convolution: a 1x1 to `channels`, concatenated with 3x3s of it at dilations 1, 2 and 4.

    The output has `4 * channels` channels.
    """

    def __init__(self, in_channels: int, channels: int, negative_slope: float) -> None:
        super().__init__()
        self.reduce = Conv(in_channels, channels, negative_slope)
        self.branches = nn.ModuleList(
            Conv(channels, channels, negative_slope, 3, dilation=dilation) for dilation in DILATIONS
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(x)
        return torch.cat([x, *(branch(x) for branch in self.branches)], 1)
