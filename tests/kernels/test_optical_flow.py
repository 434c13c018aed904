from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from scipy import ndimage

from edgeheads import InputError, optical_flow
from edgeheads.kernels.optical_flow import FlowSettings, solve_flow
from edgeheads.temporal import TrackerConfig
from tests.kernels.textures import make_texture

CONFIG = TrackerConfig()


def shift_image(image, x, y):
    return ndimage.shift(image, (y, x), mode="nearest").clip(0, 255)


def compute_reference_flow(first, second, settings, warp_count):
    """Solve one image pair in float64, with whole-array operations."""
    height, width = first.shape

    def differentiate(image, axis):
        return ndimage.correlate1d(image, [-0.5, 0, 0.5], axis, mode="nearest")

    def gather_neighbors(values):
        padded = np.pad(values, 1)
        return np.stack([padded[1:-1, 2:], padded[1:-1, :-2], padded[2:, 1:-1], padded[:-2, 1:-1]])

    w = np.zeros((height, width, 2))
    if min(height, width) >= 2 * settings.min_level_size:
        half_size, binomial = ((width + 1) // 2, (height + 1) // 2), np.outer([1, 2, 1], [1, 2, 1]) / 16
        downsampled = [
            cv2.resize(ndimage.correlate(image, binomial, mode="nearest"), half_size) for image in (first, second)
        ]
        w = cv2.resize(compute_reference_flow(*downsampled, settings, settings.warp_count), (width, height)) * (
            width / half_size[0],
            height / half_size[1],
        )
    rows, columns = np.mgrid[:height, :width]
    first_planes, second_planes = (
        [image, differentiate(image, 1), differentiate(image, 0)] for image in (first, second)
    )
    for _ in range(warp_count):
        target = np.stack([rows + w[..., 1], columns + w[..., 0]])
        clipped = np.stack([target[0].clip(0, height - 1), target[1].clip(0, width - 1)])
        warped = [ndimage.map_coordinates(image, clipped, order=1, mode="nearest") for image in second_planes]
        x, y = (warped[1] + first_planes[1]) / 2, (warped[2] + first_planes[2]) / 2
        xx, xy, yy = differentiate(x, 1), differentiate(x, 0), differentiate(y, 0)
        # Three constancy equations for each pixel: jacobian · dw + residual = 0.
        scale = np.sqrt([1, settings.gamma, settings.gamma])
        jacobian = np.moveaxis([[x, y], [xx, xy], [xy, yy]], (0, 1), (2, 3)) * scale[:, None]
        residual = np.moveaxis(np.subtract(warped, first_planes), 0, 2) * scale
        weight = (1 - np.abs(target - clipped).sum(0)).clip(0)
        weight /= np.sqrt(
            ((jacobian**2).sum((2, 3)) + settings.zeta**2) * ((residual**2).sum(2) + settings.data_epsilon**2)
        )
        a = np.einsum("hw,hwki,hwkj->hwij", weight, jacobian, jacobian)
        a += 1e-4 * (a[..., :1, :1] + a[..., 1:, 1:] + 1) * np.eye(2)
        b = np.einsum("hwij,hwj->hwi", a, w) - np.einsum("hw,hwki,hwk->hwi", weight, jacobian, residual)
        squared_gradient = (np.diff(w, axis=0, append=w[-1:]) ** 2 + np.diff(w, axis=1, append=w[:, -1:]) ** 2).sum(2)
        diffusivity = settings.alpha / np.sqrt(squared_gradient + settings.flow_epsilon**2)
        neighbor_weights = np.stack(
            [diffusivity, gather_neighbors(diffusivity)[1], diffusivity, gather_neighbors(diffusivity)[3]]
        ) * gather_neighbors(np.ones_like(diffusivity))
        inverse = np.linalg.inv(a + neighbor_weights.sum(0)[..., None, None] * np.eye(2))
        previous_w = w
        for sweep in range(settings.sweep_count):
            neighbor_sum = np.stack([(neighbor_weights * gather_neighbors(w[..., i])).sum(0) for i in range(2)], axis=2)
            jacobi = np.einsum("hwij,hwj->hwi", inverse, b + neighbor_sum)
            w, previous_w = previous_w + (settings.momentum if sweep else 1) * (jacobi - previous_w), w
    return w


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((1, 45, 67), FlowSettings()),
        ((3, 17, 33), FlowSettings()),
        ((7, CONFIG.patch_side_pixels, CONFIG.patch_side_pixels), CONFIG.patch_flow),
        ((1, CONFIG.thumbnail_height_pixels, CONFIG.thumbnail_width_pixels), CONFIG.camera_flow),
        ((2, 1, 9), FlowSettings()),
        ((2, 9, 1), FlowSettings()),
        ((1, 1, 1), FlowSettings()),
    ],
)
def test_solver_matches_reference_for_each_image_of_stack(shape, settings):
    first = np.stack([make_texture(*shape[1:], seed) for seed in range(shape[0])])
    second = np.stack([shift_image(image, 1.3 - 0.4 * i, 0.3 * i - 0.6) for i, image in enumerate(first)])
    second[:, : shape[1] // 3, : shape[2] // 3] = first[:, : shape[1] // 3, : shape[2] // 3]
    expected = [
        compute_reference_flow(a, b, settings, settings.finest_warp_count) for a, b in zip(first, second, strict=True)
    ]
    np.testing.assert_allclose(np.moveaxis(solve_flow(first, second, settings), 0, -1), expected, atol=5e-3)


@pytest.mark.parametrize(("x", "y"), [(0, 0), (0.4, -0.3), (-7, 5)])
@pytest.mark.parametrize(("contrast", "brightness_offset"), [(1, 0), (1, 8), (0.25, 0)])
def test_flow_recovers_shift_under_lighting_changes(x, y, contrast, brightness_offset):
    first = make_texture(121, 163) * contrast
    second = (shift_image(first, x, y) + brightness_offset).clip(0, 255)
    flow = optical_flow(first.round().astype(np.uint8), second.round().astype(np.uint8))
    assert flow.shape == (121, 163, 2) and flow.dtype == np.float32 and flow.flags.c_contiguous
    assert np.linalg.norm(flow[10:-10, 10:-10] - (x, y), axis=2).mean() < 0.15


def test_flow_preserves_motion_boundary():
    first, second = make_texture(96, 96), make_texture(96, 96)
    first[30:60, 30:60] = second[30:60, 33:63] = make_texture(30, 30, seed=1)
    flow = optical_flow(first.astype(np.uint8), second.astype(np.uint8))
    assert np.abs(flow[33:57, 33:57] - (3, 0)).mean() < 0.1
    assert np.abs(flow[:26]).mean() < 0.1


def test_uniform_and_unrelated_images_give_bounded_flow():
    assert not optical_flow(np.zeros((40, 50), np.uint8), np.full((40, 50, 3), 255, np.uint8)).any()
    first, second = np.random.default_rng(0).integers(0, 2, (2, 64, 64), np.uint8) * 255
    assert np.abs(optical_flow(first, second)).max() < 64


def test_images_of_different_sizes_are_rejected():
    with pytest.raises(InputError, match=r"\(8, 9\) and \(9, 8\)"):
        optical_flow(np.zeros((8, 9), np.uint8), np.zeros((9, 8), np.uint8))


def test_concurrent_calls_match_sequential_calls():
    pairs = [
        (make_texture(60, 80, i).astype(np.uint8), shift_image(make_texture(60, 80, i), i, 1).astype(np.uint8))
        for i in range(8)
    ]
    with ThreadPoolExecutor(8) as pool:
        concurrent_flows = list(pool.map(lambda pair: optical_flow(*pair), pairs * 4))
    np.testing.assert_array_equal(concurrent_flows, [optical_flow(*pair) for pair in pairs] * 4)
