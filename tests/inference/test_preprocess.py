import numpy as np
import pytest

from edgeheads.inference.letterbox import PAD_VALUE, letterbox
from edgeheads.inference.preprocess import preprocess_regions
from edgeheads.inference.tiling import plan_regions


def test_letterbox_pads_right_and_bottom_and_has_exact_inverse():
    padded, (x_factor, y_factor) = letterbox(np.full((1571, 3775, 3), 255, np.uint8), 640)
    assert padded.shape == (288, 640, 3)
    assert (padded[:266] == 255).all() and (padded[266:] == PAD_VALUE).all()
    assert (640 * x_factor, 266 * y_factor) == pytest.approx((3775, 1571))


def test_tiles_are_windows_of_padded_image_in_any_subset():
    image = np.random.default_rng(0).integers(0, 256, (700, 1000, 3), np.uint8)
    padded = np.pad(image, ((0, 640), (0, 640), (0, 0)), constant_values=PAD_VALUE)
    tiles = [region for region in plan_regions(700, 1000, 640, True) if any(region.seams)]
    assert len(tiles) == 4
    for subset in (tiles, tiles[:1], tiles[3:]):
        for tile, network_input in zip(subset, preprocess_regions(image, subset), strict=True):
            (left, top), (height, width) = tile.offset, tile.input_shape
            np.testing.assert_array_equal(network_input, padded[top : top + height, left : left + width])
