"""Conversion of the reference network's blocks to the Triton kernel, in FP16 and channels-last.

At batch 1 a layer takes about as long as its launch, so the convolutions outside MDC use the kernel too. It needs one
launch where cuDNN needs up to three, fuses the residual additions, and removes the dense blocks' concatenations.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from edgeheads.kernels.conv import CHANNEL_MULTIPLE, FusedConv
from edgeheads.kernels.mdc import FusedMDC
from edgeheads.model.blocks import MDC, Conv, Dense, Residual
from edgeheads.model.network import Network

_IDENTITY_SLOPE = 1.0  # a leaky ReLU with this negative slope is no activation


def convert_to_triton(network: Network, device: torch.device) -> Network:
    """Return an FP16 copy of `network` whose convolutions run on the Triton kernel.

    Args:
        network: The reference network, which is not modified.
        device: A CUDA device, or the CPU under Triton's interpreter.
    """
    converted = network.fused().to(device)
    _replace_children(converted)
    return converted.to(dtype=torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _replace_children(parent: nn.Module) -> None:
    for name, child in list(parent.named_children()):
        if isinstance(child, MDC):
            setattr(parent, name, _TritonMDC(child))
        elif isinstance(child, Dense):
            setattr(parent, name, _TritonDense(child))
        elif isinstance(child, Conv):
            if child.conv.kernel_size == child.conv.stride != (1, 1):
                setattr(parent, name, _TritonPatchStem(child))
            elif child.conv.in_channels % CHANNEL_MULTIPLE == 0:  # a 3x3 stem on three channels stays on cuDNN
                setattr(parent, name, _TritonConv(child.conv, child.negative_slope))
        elif isinstance(child, nn.Conv2d):
            setattr(parent, name, _TritonConv(child, _IDENTITY_SLOPE))
        elif isinstance(child, Residual):
            setattr(parent, name, _TritonResidual(child))
        else:
            _replace_children(child)


def _convert_conv(conv: nn.Conv2d, negative_slope: float) -> FusedConv:
    return FusedConv([conv.weight], [conv.get_parameter("bias")], negative_slope, conv.stride[0])


def _convert_block_convs(block: nn.Module) -> list[FusedConv]:
    return [_convert_conv(module.conv, module.negative_slope) for module in block.modules() if isinstance(module, Conv)]


class _TritonConv(nn.Module):
    def __init__(self, conv: nn.Conv2d, negative_slope: float) -> None:
        super().__init__()
        self.conv = conv  # `Network.forward` reads its dtype from this attribute
        self.kernel = _convert_conv(conv, negative_slope)

    def forward(self, x: Tensor) -> Tensor:
        return self.kernel(x)


class _TritonPatchStem(nn.Module):
    """The patch stem as space-to-depth and a 1x1 convolution, because three channels are too few for tensor cores."""

    def __init__(self, stem: Conv) -> None:
        super().__init__()
        weight = stem.conv.weight.permute(0, 2, 3, 1).flatten(1)[..., None, None]
        self.kernel = FusedConv([weight], [stem.conv.get_parameter("bias")], stem.negative_slope)
        self.patch_size = stem.conv.stride[0]

    def forward(self, x: Tensor) -> Tensor:
        patches = x.permute(0, 2, 3, 1).unflatten(1, (-1, self.patch_size)).unflatten(3, (-1, self.patch_size))
        return self.kernel(patches.transpose(2, 3).flatten(3).permute(0, 3, 1, 2))


class _TritonResidual(nn.Module):
    def __init__(self, block: Residual) -> None:
        super().__init__()
        self.conv1x1, self.conv3x3 = _convert_block_convs(block)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv3x3(self.conv1x1(x), residual=x)


class _TritonDense(nn.Module):
    """Each layer reads the leading channels of one preallocated output, and writes the channels that follow them."""

    def __init__(self, block: Dense) -> None:
        super().__init__()
        self.layers = [_convert_block_convs(layer) for layer in block.layers]

    def forward(self, x: Tensor) -> Tensor:
        batch_size, channel_offset, height, width = x.shape
        out_channels = channel_offset + sum(conv3x3.branch_channels for _, conv3x3 in self.layers)
        out = x.new_empty((batch_size, height, width, out_channels)).permute(0, 3, 1, 2)
        out[:, :channel_offset] = x
        for conv1x1, conv3x3 in self.layers:
            next_offset = channel_offset + conv3x3.branch_channels
            conv3x3(conv1x1(out[:, :channel_offset]), out[:, channel_offset:next_offset])
            channel_offset = next_offset
        return out


class _TritonMDC(nn.Module):
    def __init__(self, block: MDC) -> None:
        super().__init__()
        convs = [module for module in block.modules() if isinstance(module, nn.Conv2d)]
        biases = [conv.get_parameter("bias") for conv in convs]
        self.kernel = FusedMDC([conv.weight for conv in convs], biases, block.reduce.negative_slope)

    def forward(self, x: Tensor) -> Tensor:
        return self.kernel(x)
