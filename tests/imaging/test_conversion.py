"""Conversion of arrays and PIL images to 8-bit BGR."""

import numpy as np
import pytest

from edgeheads import InputError
from edgeheads.imaging import as_image, to_bgr
from tests.imaging.photo import GRAY_PHOTO, PHOTO, PIL_PHOTO, compute_mean_error


@pytest.mark.parametrize(
    "array",
    [
        np.dstack([PHOTO, np.full_like(GRAY_PHOTO, 255)]),
        np.dstack([PHOTO / 255, np.full(GRAY_PHOTO.shape, 255.0)]),
        PHOTO.astype(np.uint16) * 257,
        (PHOTO.astype(np.uint16) * 257).astype(">u2"),
        PHOTO.astype(np.uint16),
        PHOTO.astype(np.int64),
        PHOTO.astype(np.float32),
        PHOTO / 255,
        (PHOTO / 255).astype(np.float16),
        np.asfortranarray(PHOTO),
    ],
    ids=lambda array: f"{array.dtype}-{array.shape[2]}-{array.max():g}",
)
def test_any_dtype_converts_to_uint8(array):
    assert compute_mean_error(to_bgr(array), PHOTO) == 0


@pytest.mark.parametrize(
    "array", [GRAY_PHOTO, GRAY_PHOTO[..., None], np.dstack([GRAY_PHOTO, GRAY_PHOTO * 0]), GRAY_PHOTO / 255]
)
def test_grayscale_expands_to_three_channels(array):
    assert compute_mean_error(to_bgr(array), np.dstack([GRAY_PHOTO] * 3)) == 0


def test_dark_images_are_not_rescaled():
    dark = PHOTO // 32
    for array in (dark.astype(np.uint16) * 257, dark.astype(np.float32), dark / 255):
        assert compute_mean_error(to_bgr(array), dark) == 0


def test_rgb_and_pil_images_convert_to_bgr():
    assert compute_mean_error(as_image(PHOTO[..., ::-1], "rgb"), PHOTO) == 0
    assert compute_mean_error(as_image(PIL_PHOTO), PHOTO) == 0
    assert compute_mean_error(as_image(PIL_PHOTO.convert("RGBA"), "rgb"), PHOTO) == 0


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (PHOTO.astype(np.uint16) * 16, "unclear"),
        (PHOTO / 127.5 - 1, "unclear"),
        (PHOTO / 60, "unclear"),
        (PHOTO * 257.0, "unclear"),
        (PHOTO.astype(np.int16) - 128, "unclear"),
        (np.full((8, 8), np.nan), "NaN"),
        (PHOTO > 9, "not bool"),
        (PHOTO.transpose(2, 0, 1), r"not \(3, 160, 128\)"),
        (PHOTO[None], "shape"),
        (PHOTO[:0], "empty"),
        (np.broadcast_to(np.uint8(0), (11_000, 11_000, 3)), "120 megapixels"),
        (None, "not NoneType"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_array_error_states_cause(image, cause):
    with pytest.raises(InputError, match=cause):
        as_image(image)
