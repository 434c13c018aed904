"""Network architectures as data. The field names are keys of `model.json`."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

_CHANNEL_ALIGNMENT = 16


@dataclass(frozen=True)
class Stage:
    """A backbone stage: a downsampling convolution, residual blocks, then a dense block and a 1x1 compression.

    Attributes:
        width: Channels after downsampling.
        residual: The number of residual blocks.
        dense: The number of layers in the dense block, or 0 for none.
        growth: The growth rate: channels that each dense layer adds.
        compressed: Channels after compression, or 0 for none.
    """

    width: int
    residual: int
    dense: int = 0
    growth: int = 0
    compressed: int = 0


@dataclass(frozen=True)
class Level:
    """A feature pyramid level.

    Attributes:
        stride: Input pixels per cell.
        width: The MDC block's channel count C. At the coarsest level, the output channels of its 1x1 convolution.
        head: Hidden channels of the detection head, or 0 for no hidden layer.
        tap: Channels of the lateral connection from the backbone.
        up: Channels of the top-down path from the coarser level.
        subcells: Each cell predicts at `subcells` x `subcells` positions, which refines the grid at almost no cost.
    """

    stride: int
    width: int
    head: int
    tap: int = 0
    up: int = 0
    subcells: int = 1


@dataclass(frozen=True)
class Architecture:
    """The description from which `Network` is built.

    Attributes:
        stages: The backbone stages, at strides 4, 8, 16 and 32.
        levels: The pyramid levels, from fine to coarse.
        stem: A single 4x4 convolution of stride 4 ("patch"), or Darknet-53's first layers.
        activation: ReLU or Leaky ReLU.
        anchors_per_level: Anchors at each position of a level.
        head_kernel: The kernel size of the detection heads' hidden layer.
        dense: If false, residual blocks replace the dense layers, as in Darknet.
        mdc: If false, bottlenecks replace the MDC blocks.
    """

    stages: tuple[Stage, ...]
    levels: tuple[Level, ...]
    stem: Literal["patch", "darknet"] = "patch"
    activation: Literal["relu", "leaky"] = "relu"
    anchors_per_level: int = 1
    head_kernel: int = 1
    dense: bool = True
    mdc: bool = True

    @property
    def anchor_count(self) -> int:
        return len(self.levels) * self.anchors_per_level

    def with_fourth_scale(self) -> Architecture:
        """Return a copy with an added level at stride 4, which has half the channels of the finest level."""
        finest, *coarser_levels = self.levels
        width, head, up = (round_up_channels(channels / 2) for channels in (finest.width, finest.head, finest.up))
        added_level = Level(4, width, head, tap=self.stages[0].width, up=up)
        return replace(self, levels=(added_level, replace(finest, subcells=1), *coarser_levels))


def round_up_channels(channels: float) -> int:
    """Round a channel count up to the multiple that tensor cores need."""
    return math.ceil(channels / _CHANNEL_ALIGNMENT) * _CHANNEL_ALIGNMENT


PAPER = Architecture(
    stages=(Stage(128, 2), Stage(256, 4, 4, 128, 512), Stage(512, 4, 4, 256, 1024), Stage(1024, 4)),
    levels=(Level(8, 128, 256, tap=256, up=128), Level(16, 256, 512, tap=512, up=256), Level(32, 512, 1024)),
    stem="darknet",
    activation="leaky",
    anchors_per_level=3,
    head_kernel=3,
)
NANO = Architecture(
    stages=(Stage(32, 1), Stage(64, 1, 2, 32, 64), Stage(96, 2, 3, 32, 128), Stage(160, 2)),
    levels=(Level(8, 32, 64, tap=64, up=32, subcells=2), Level(16, 32, 64, tap=128, up=64), Level(32, 128, 0)),
)
SMALL = Architecture(
    stages=(Stage(32, 2), Stage(96, 1, 2, 32, 96), Stage(128, 2, 4, 32, 160), Stage(192, 2)),
    levels=(Level(8, 48, 96, tap=96, up=48, subcells=2), Level(16, 64, 64, tap=160, up=64), Level(32, 160, 0)),
)

ARCHITECTURES = {
    "paper": PAPER,
    "nano": NANO,
    "small": SMALL,
    # The ablations of the DR-Net paper's Table 5, at nano's width.
    "nano-darknet": replace(NANO, dense=False, mdc=False),
    "nano-drnet": replace(NANO, mdc=False),
    "nano-four-scales": NANO.with_fourth_scale(),
}
