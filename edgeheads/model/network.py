"""The PyTorch reference: a DR-Net backbone, a feature pyramid with MDC blocks, and YOLO detection heads."""

from __future__ import annotations

import copy
from collections import OrderedDict
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from edgeheads.model.architecture import Architecture, Level, Stage
from edgeheads.model.artifacts import WEIGHTS_FILE
from edgeheads.model.blocks import MDC, NEGATIVE_SLOPES, Conv, Dense, Residual, build_bottleneck
from edgeheads.model.box_coder import OUTPUT_COLUMNS
from edgeheads.model.manifest import Manifest
from edgeheads.utils.errors import InputError
from edgeheads.utils.text import summarize_error

PIXEL_SCALE = 1 / 64  # the only normalization: with no offset, it folds exactly into a zero-padded convolution
INITIAL_LOGIT = -10.0  # nearly every prior is background
_OUTPUT_WEIGHT_STD = 0.01


class Network(nn.Module):
    """The detection network that `architecture` describes.

    The submodule names are keys of `weights.safetensors`, and their order is that of a checkpoint's optimizer state.

    Attributes:
        stages: The backbone, from fine to coarse. The pyramid's module lists are ordered from coarse to fine.
        top: The 1x1 convolution of the coarsest pyramid level.
        taps: The lateral connections from the backbone.
        ups: The 1x1 convolutions of the top-down path, before upsampling.
        fusions: The blocks that merge each lateral connection with the top-down path.
        heads: The detection heads.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.pixel_scale = PIXEL_SCALE
        negative_slope = NEGATIVE_SLOPES[architecture.activation]
        self.stages, self.taps, self.ups, self.fusions, self.heads = (nn.ModuleList() for _ in range(5))
        stage_channels: list[int] = []
        for stage in architecture.stages:
            downsampling = (
                Conv(stage_channels[-1], stage.width, negative_slope, 3, 2)
                if stage_channels
                else _build_stem(architecture, negative_slope)
            )
            self.stages.append(_build_stage(downsampling, stage, architecture.dense, negative_slope))
            stage_channels.append(stage.compressed or stage.width)
        coarsest_level, *finer_levels = reversed(architecture.levels)
        channels = coarsest_level.width
        self.top = Conv(stage_channels.pop(), channels, negative_slope)
        self.heads.append(_build_detection_head(channels, coarsest_level, architecture, negative_slope))
        for level in finer_levels:
            backbone_channels, merged_channels = stage_channels.pop(), level.tap + level.up
            self.taps.append(
                nn.Identity() if backbone_channels == level.tap else Conv(backbone_channels, level.tap, negative_slope)
            )
            self.ups.append(Conv(channels, level.up, negative_slope))
            channels = 4 * level.width
            self.fusions.append(
                MDC(merged_channels, level.width, negative_slope)
                if architecture.mdc
                else build_bottleneck(merged_channels, level.width, channels, negative_slope)
            )
            self.heads.append(_build_detection_head(channels, level, architecture, negative_slope))

    @property
    def first_conv(self) -> nn.Conv2d:
        """The convolution that receives the input image."""
        return next(module for module in self.modules() if isinstance(module, nn.Conv2d))

    def forward(self, images: Tensor) -> Tensor:
        """Run the network.

        Args:
            images: (batch, height, width, 3) BGR from 0 to 255, of any dtype. Both sides are multiples of 32.

        Returns:
            (batch, priors, 5) rows, as `edgeheads.model.priors` describes them.
        """
        x = images.to(self.top.conv.weight.dtype).permute(0, 3, 1, 2)
        if self.pixel_scale != 1:
            x = x * self.pixel_scale
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        pyramid = [self.top(features.pop())]
        for lateral, top_down, fusion in zip(self.taps, self.ups, self.fusions, strict=True):
            upsampled = nn.functional.interpolate(top_down(pyramid[-1]), scale_factor=2.0)
            pyramid.append(fusion(torch.cat([upsampled, lateral(features.pop())], 1)))
        outputs = [head(feature_map) for head, feature_map in zip(self.heads, pyramid, strict=True)]
        rows = [raw.permute(0, 2, 3, 1).reshape(raw.shape[0], -1, OUTPUT_COLUMNS) for raw in reversed(outputs)]
        return torch.cat(rows, 1)

    def fused(self) -> Network:
        """Return a copy for inference, with the batch norms and the pixel scale folded into the convolutions."""
        network = copy.deepcopy(self).eval().requires_grad_(False)
        for module in list(network.modules()):
            if isinstance(module, Conv):
                module.fuse()
        network.first_conv.weight.mul_(network.pixel_scale)
        network.pixel_scale = 1
        return network


def load_network(model_directory: Path) -> Network:
    """Load the network of `model_directory`, in FP32 and in evaluation mode.

    Raises:
        InputError: The manifest is invalid, or the weights are missing, corrupt or of another architecture.
    """
    network = Network(Manifest.load(model_directory).architecture)
    weights_path = model_directory / WEIGHTS_FILE
    try:
        network.load_state_dict(load_file(weights_path))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{weights_path}: unusable weights: {summarize_error(error)}") from error
    return network.eval()


def _build_stem(architecture: Architecture, negative_slope: float) -> nn.Module:
    channels = architecture.stages[0].width
    if architecture.stem == "patch":  # a 3x3 convolution on three channels would take a third of the INT8 time
        return Conv(3, channels, negative_slope, 4, 4)
    return nn.Sequential(
        Conv(3, channels // 4, negative_slope, 3),
        Conv(channels // 4, channels // 2, negative_slope, 3, 2),
        Residual(channels // 2, negative_slope),
        Conv(channels // 2, channels, negative_slope, 3, 2),
    )


def _build_stage(downsampling: nn.Module, stage: Stage, use_dense: bool, negative_slope: float) -> nn.Sequential:
    residual_count = stage.residual + (0 if use_dense else stage.dense)  # Darknet has one for each dense layer
    residual_blocks = nn.Sequential(*(Residual(stage.width, negative_slope) for _ in range(residual_count)))
    modules = OrderedDict(down=downsampling, residual=residual_blocks)
    if use_dense and stage.dense:
        modules["dense"] = Dense(stage.width, stage.dense, stage.growth, negative_slope)
        modules["compression"] = Conv(stage.width + stage.dense * stage.growth, stage.compressed, negative_slope)
    elif stage.compressed not in (0, stage.width):
        modules["compression"] = Conv(stage.width, stage.compressed, negative_slope)
    return nn.Sequential(modules)


def _build_detection_head(
    in_channels: int, level: Level, architecture: Architecture, negative_slope: float
) -> nn.Sequential:
    priors_per_cell = architecture.anchors_per_level * level.subcells**2
    output_conv = nn.Conv2d(level.head or in_channels, OUTPUT_COLUMNS * priors_per_cell, 1)
    nn.init.normal_(output_conv.weight, std=_OUTPUT_WEIGHT_STD)
    output_conv.bias = nn.Parameter(torch.tensor([0, 0, 0, 0, INITIAL_LOGIT]).repeat(priors_per_cell))
    hidden_layers = [Conv(in_channels, level.head, negative_slope, architecture.head_kernel)] if level.head else []
    return nn.Sequential(*hidden_layers, output_conv)
