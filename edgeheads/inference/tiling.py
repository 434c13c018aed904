"""Region planning: the scale levels and tiles at which a frame is processed.

A network detects heads in a limited range of sizes, so a frame is processed at several scale levels, from coarse to
fine: a downscaled copy for close-ups, the full frame at the model's size, and for a large frame, equal overlapping
tiles. Each level leaves the heads that are small at its scale to the next. A box is taken from the tile that contains
its center, and only if that tile's edge does not truncate it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgeheads.inference.letterbox import compute_resized_shape
from edgeheads.model.priors import round_up_to_stride
from edgeheads.structures.region import Region

TileMode = bool | Literal["auto"]

# Lengths are in pixels of the network input.
TILE_OVERLAP = 96  # a head up to this size is entirely inside the tile that contains its center
_SEAM_TOLERANCE = 8  # two tiles differ by less on a center, so both keep a head on the seam, and NMS selects one
_MIN_EDGE_DISTANCE_RATIO = 0.1  # of a box's side: a box nearer than this to a seam edge may be truncated
_MAX_UPSCALE = 3  # beyond this, a thumbnail's blur loses more heads than the added resolution gains
_MAX_HEAD_SIZE = 200  # scores fall for larger heads, and recall is zero at twice this size
_CLOSE_UP_DOWNSCALE = 5  # brings those heads to 40 px and up, for a twentieth of the computation
_AUTO_MIN_DOWNSCALE = 3  # "auto" tiles a frame that would be downscaled by more than this
_AUTO_TILE_DOWNSCALE = 2  # that of a 720p frame; full resolution costs four times as much
_MAX_LEVEL_RATIO = 4  # between adjacent levels, so that a head too large for one is still 20 px in the coarser one


@lru_cache(maxsize=64)
def plan_regions(height: int, width: int, size: int, tile: TileMode) -> tuple[Region, ...]:
    """Return the regions that cover a frame, from the coarsest level to the finest, with tiles in row-major order.

    Args:
        height: Frame height in pixels.
        width: Frame width in pixels.
        size: The long side of the full-frame level, in input pixels.
        tile: "auto" adds tiles at half resolution if the frame would be downscaled more than threefold. True adds
            tiles at full resolution if it would be downscaled at all.
    """
    levels = _plan_scale_levels(max(height, width), size, tile)
    max_tile_side = round_up_to_stride(max(size, 3 * TILE_OVERLAP))
    return tuple(
        region
        for level, (long_side, min_box_size) in enumerate(levels)
        for region in _generate_tiles(height, width, long_side, max_tile_side, level, min_box_size)
    )


def plan_full_frame_region(height: int, width: int, size: int) -> Region:
    """Return the region of `plan_regions` that contains the full frame at `size`."""
    return plan_regions(height, width, size, False)[-1]


def select_tile_boxes(boxes: NDArray[np.float32], region: Region) -> NDArray[np.bool_]:
    """Select the boxes that are centered on this tile's side of every seam, and that no seam edge truncates.

    Args:
        boxes: (N, 4) xyxy, in pixels of the region's network input.
        region: The tile.

    Returns:
        An (N,) mask.
    """
    mask = np.ones(len(boxes), bool)
    for axis, tile_side in enumerate(reversed(region.input_shape)):
        starts, ends = boxes[:, axis], boxes[:, axis + 2]
        if region.seams[axis]:
            mask &= _is_clear_of_edge(starts, ends)
        if region.seams[axis + 2]:
            mask &= _is_clear_of_edge(tile_side - ends, tile_side - starts)
    return mask


def _is_clear_of_edge(near_distances: NDArray[np.float32], far_distances: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The arguments are the distances from a tile's edge to the near and far sides of each box."""
    is_center_inside = near_distances + far_distances >= TILE_OVERLAP - 2 * _SEAM_TOLERANCE
    return is_center_inside & (near_distances >= _MIN_EDGE_DISTANCE_RATIO * (far_distances - near_distances))


def _plan_scale_levels(frame_side: int, size: int, tile: TileMode) -> list[tuple[int, float]]:
    """Return each level's resized long side and its minimum box size in frame pixels, coarsest first."""
    full_frame_side = min(size, _MAX_UPSCALE * frame_side)
    sides = [full_frame_side]
    if tile and frame_side > size * (_AUTO_MIN_DOWNSCALE if tile == "auto" else 1):
        finest_ratio = frame_side / (_AUTO_TILE_DOWNSCALE if tile == "auto" else 1) / size
        level_count = math.ceil(math.log(finest_ratio, _MAX_LEVEL_RATIO))
        sides += [round(size * finest_ratio ** (level / level_count)) for level in range(1, level_count + 1)]
    # Tiles never truncate a head of half the overlap, and detect it better than the coarser level does.
    min_box_sizes = [TILE_OVERLAP / 2 * frame_side / side for side in sides[1:]] + [0.0]
    if full_frame_side > _MAX_HEAD_SIZE:
        sides.insert(0, round(full_frame_side / _CLOSE_UP_DOWNSCALE))
        min_box_sizes.insert(0, _MAX_HEAD_SIZE * frame_side / full_frame_side)
    return list(zip(sides, min_box_sizes, strict=True))


def _generate_tiles(
    height: int, width: int, long_side: int, max_tile_side: int, level: int, min_box_size: float
) -> Iterator[Region]:
    resized_shape = compute_resized_shape(height, width, long_side)
    (tile_height, tops), (tile_width, lefts) = (_split_axis(length, max_tile_side) for length in resized_shape)
    for top, left in product(tops, lefts):
        yield Region(
            crop=(0, 0, width, height),
            resized_shape=resized_shape,
            input_shape=(tile_height, tile_width),
            offset=(left, top),
            seams=(left > 0, top > 0, left < lefts[-1], top < tops[-1]),
            level=level,
            min_box_size=min_box_size,
        )


def _split_axis(length: int, max_tile_side: int) -> tuple[int, range]:
    """Return the side and the offsets of the fewest equal tiles, up to `max_tile_side`, that cover `length`.

    Offsets are multiples of the coarsest stride, so adjacent tiles have the same priors where they overlap.
    """
    if length <= max_tile_side:
        return round_up_to_stride(length), range(1)
    tile_count = math.ceil((length - TILE_OVERLAP) / (max_tile_side - TILE_OVERLAP))
    step = round_up_to_stride(math.ceil((length - TILE_OVERLAP) / tile_count))
    return step + TILE_OVERLAP, range(0, tile_count * step, step)
