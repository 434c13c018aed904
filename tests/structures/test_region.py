from dataclasses import replace

import pytest

from edgeheads.structures.region import Region
from edgeheads.utils.errors import InputError


def test_from_crop_scales_and_pads_to_stride():
    region = Region.from_crop((10, 20, 210, 84), scale=0.5)
    assert (region.resized_shape, region.input_shape) == ((32, 100), (32, 128))


@pytest.mark.parametrize(
    "field",
    [{"crop": (-1, 0, 8, 8)}, {"crop": (0, 8, 8, 8)}, {"resized_shape": (0, 8)}, {"input_shape": (32, 48)}],
    ids=str,
)
def test_invalid_field_is_named(field):
    with pytest.raises(InputError, match=f"^{next(iter(field))} must"):
        replace(Region.from_crop((0, 0, 8, 8)), **field)
