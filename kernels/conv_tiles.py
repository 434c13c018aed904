"""Tile selection for the convolution kernel, by device and GEMM shape. benchmarks/gpu_tune.py measures candidates."""

from __future__ import annotations

import math
from typing import NamedTuple


class Tile(NamedTuple):
    """The launch configuration of the kernel.

    Attributes:
        block_m: Output pixels per program.
        block_n: Output channels per program.
        block_k: Reduction elements per loop iteration.
        num_warps: Warps per program.
        num_stages: Software pipeline stages, which is the number of iterations whose loads are in flight.
    """

    block_m: int
    block_n: int
    block_k: int
    num_warps: int
    num_stages: int


class GemmShape(NamedTuple):
    """A convolution as `branch_count` matrix products of (m, k) by (k, n).

    Attributes:
        m: Output pixels in the batch.
        n: Output channels of one branch.
        k: Kernel taps times input channels.
        branch_count: Convolutions of the same input in one launch.
    """

    m: int
    n: int
    k: int
    branch_count: int

    def count_programs(self, tile: Tile) -> int:
        """Return the size of the launch grid."""
        return -(-self.m // tile.block_m) * -(-self.n // tile.block_n) * self.branch_count


class DeviceSpec(NamedTuple):
    """A GPU's compute capability, such as 87 for 8.7, and its number of streaming multiprocessors (SMs)."""

    capability: int
    sm_count: int


class TileRule(NamedTuple):
    """Selects `tile` if the grid has at most `max_programs_per_sm` programs per SM, and k is at least `min_k`."""

    tile: Tile
    max_programs_per_sm: float = math.inf
    min_k: int = 0


ORIN = DeviceSpec(87, 8)
H100 = DeviceSpec(90, 132)

# Measured on an H100. At batch 1 a launch lasts as long as its slowest program, so the fastest tile is the smallest
# that still gives every program its own SM, with most of its loads in flight at once.
HOPPER_TILE_RULES = (
    TileRule(Tile(64, 16, 64, 4, 6), 1),
    TileRule(Tile(64, 32, 128, 4, 4), 1, min_k=768),
    TileRule(Tile(64, 32, 64, 4, 6), 1),
    TileRule(Tile(64, 64, 128, 4, 4), 1, min_k=768),
    TileRule(Tile(64, 64, 64, 4, 4), 1),
    TileRule(Tile(64, 128, 64, 8, 6), 1),
    TileRule(Tile(128, 32, 32, 4, 6), 1),
    TileRule(Tile(64, 64, 64, 4, 4), 3),
    TileRule(Tile(128, 128, 64, 4, 3)),
    TileRule(Tile(128, 64, 64, 4, 3)),
    TileRule(Tile(128, 32, 32, 8, 3)),
    TileRule(Tile(128, 16, 32, 4, 4)),
)
# Estimated, not measured. Eight SMs are nearly always saturated, so block_m is large, to reload the weights less often.
# Each tile uses at most 48 KB of shared memory, so that three programs fit an SM and hide each other's load latency.
ORIN_TILE_RULES = (
    TileRule(Tile(64, 32, 32, 2, 4), 2),
    TileRule(Tile(64, 64, 32, 4, 4), 2),
    TileRule(Tile(128, 128, 32, 8, 3)),
    TileRule(Tile(128, 64, 32, 4, 4)),
    TileRule(Tile(128, 32, 32, 4, 4)),
    TileRule(Tile(128, 16, 32, 4, 4)),
)

_MIN_BLOCK_N = 16  # the narrowest tensor core operand
_MAX_PADDING_RATIO = 4 / 3  # computed output channels over requested ones


def select_tile(device: DeviceSpec, gemm: GemmShape) -> Tile:
    """Return the tile of the first rule that matches `gemm`. Orin's rules apply to every GPU other than Hopper."""
    rules = HOPPER_TILE_RULES if device.capability == H100.capability else ORIN_TILE_RULES
    requested_n = _round_up(gemm.n, _MIN_BLOCK_N)
    return next(
        tile
        for tile, max_programs_per_sm, min_k in rules
        if gemm.count_programs(tile) <= max_programs_per_sm * device.sm_count
        and gemm.k >= min_k
        and _round_up(requested_n, tile.block_n) <= _MAX_PADDING_RATIO * requested_n
    )


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
