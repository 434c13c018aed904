from itertools import groupby, pairwise

import numpy as np
import pytest

from edgeheads.inference.tiling import TILE_OVERLAP, plan_full_frame_region, plan_regions


def test_thumbnail_is_upscaled_at_most_threefold():
    assert plan_regions(90, 160, 640, "auto")[-1] == plan_full_frame_region(90, 160, 640)
    assert plan_full_frame_region(90, 160, 640).resized_shape == (270, 480)


@pytest.mark.parametrize(
    ("height", "width", "tile", "level_count"),
    [(1080, 1920, "auto", 2), (4320, 7680, False, 2), (1080, 1921, "auto", 3), (720, 1280, True, 3)],
)
def test_tile_mode_and_downscale_determine_level_count(height, width, tile, level_count):
    assert len({region.level for region in plan_regions(height, width, 640, tile)}) == level_count


def test_tiles_are_equal_aligned_and_cover_frame():
    for height, width, size in np.random.default_rng(0).integers([1, 1, 32], [9000, 9000, 1300], (300, 3)).tolist():
        for _, group in groupby(plan_regions(height, width, size, True), lambda region: region.level):
            tiles = list(group)
            [(resized_shape, input_shape)] = {(tile.resized_shape, tile.input_shape) for tile in tiles}
            lefts, tops = (sorted({tile.offset[axis] for tile in tiles}) for axis in (0, 1))
            assert len(tiles) == len(lefts) * len(tops)
            for length, tile_side, offsets in zip(resized_shape, input_shape, (tops, lefts), strict=True):
                assert tile_side % 32 == 0 and offsets[0] == 0 and offsets[-1] + tile_side >= length
                assert all(start + tile_side - next_start == TILE_OVERLAP for start, next_start in pairwise(offsets))
                assert len(offsets) == 1 or offsets[-1] + TILE_OVERLAP < length
