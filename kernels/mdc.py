"""The mixed dilated convolution (MDC) block in two launches of the Triton convolution.

The first launch writes the 1x1 convolution into the first quarter of the output channels. The second reads that
quarter, and writes the three dilated 3x3 convolutions into the other three.
"""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from .conv import FusedConv, TileSelector
from .conv_tiles import select_tile

BRANCH_COUNT = 3  # at dilations 1, 2 and 4


class FusedMDC:
    """An MDC block, built from its four convolutions with batch normalization already folded in.

    Args:
        weights: (C, in_channels, 1, 1), then three of (C, C, 3, 3) for dilations 1, 2 and 4. C and `in_channels` are
            multiples of 16.
        biases: Four tensors of (C,).
        negative_slope: The activation's slope below zero: 0 for ReLU.
        tile_selector: Selects the tile of each launch.

    Raises:
        ValueError: A shape or `negative_slope` is invalid.
    """

    def __init__(
        self,
        weights: Sequence[Tensor],
        biases: Sequence[Tensor],
        negative_slope: float,
        tile_selector: TileSelector = select_tile,
    ) -> None:
        channels, in_channels = weights[0].shape[:2]
        self.branch_channels = channels
        shapes = [tuple(weight.shape) for weight in weights]
        if shapes != [(channels, in_channels, 1, 1), *[(channels, channels, 3, 3)] * BRANCH_COUNT]:
            raise ValueError(f"weights must be a 1x1 and three 3x3s of its output width, got shapes {shapes}")
        # A PyTorch operation precedes the block, and those do not signal dependent launches.
        self._pointwise = FusedConv(
            weights[:1], biases[:1], negative_slope, use_dependent_launch=False, tile_selector=tile_selector
        )
        self._dilated = FusedConv(weights[1:], biases[1:], negative_slope, tile_selector=tile_selector)

    def __call__(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        """Run the block. The layout requirements are those of `FusedConv`.

        Args:
            x: FP16 (N, in_channels, H, W).
            out: The tensor to write. None allocates one.

        Returns:
            FP16 (N, 4C, H, W), which is `out` if that is given.

        Raises:
            ValueError: A tensor has the wrong shape, dtype or device, or `out` has the wrong layout.
        """
        channels = self.branch_channels
        x, input_pitch = self._pointwise.prepare_input(x)
        out, pitch = self._pointwise.prepare_output(x, (1 + BRANCH_COUNT) * channels, out)
        self._pointwise.launch_kernel(x, out, out, input_pitch, 0, pitch)
        self._dilated.launch_kernel(out, out, out.narrow(1, channels, BRANCH_COUNT * channels), pitch, 0, pitch)
        return out
