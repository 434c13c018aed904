"""The Triton convolution and MDC block against PyTorch in FP64."""

import copy

import pytest

from tests.kernels.triton_device import DEVICE, compute_relative_error, randomize_parameters, torch

# isort: split
from edgeheads.kernels.conv import FusedConv
from edgeheads.kernels.conv_tiles import H100, HOPPER_TILE_RULES, ORIN, ORIN_TILE_RULES, GemmShape, select_tile
from edgeheads.kernels.mdc import FusedMDC
from edgeheads.model.architecture import ARCHITECTURES
from edgeheads.model.blocks import MDC, NEGATIVE_SLOPES, Conv

TOLERANCE = 1e-3  # rounding the weights, the 1x1's actual and the output to FP16 gives about 4e-4
GUARD_SIZE = 4096  # NaN elements on each side of a tensor
MODEL_BLOCKS = [
    pytest.param(
        level.tap + level.up, level.width, NEGATIVE_SLOPES[architecture.activation], id=f"{name}-{level.stride}"
    )
    for name, architecture in ARCHITECTURES.items()
    if name in ("nano", "small", "paper")
    for level in architecture.levels[:-1]
]


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def create_nan_tensor(batch, channels, height, width):
    """Return a channels-last NaN tensor and its enclosing NaN buffer, which exposes out-of-bounds accesses."""
    buffer = torch.full(
        (batch * height * width * channels + 2 * GUARD_SIZE,), torch.nan, dtype=torch.half, device=DEVICE
    )
    return buffer[GUARD_SIZE:-GUARD_SIZE].view(batch, height, width, channels).permute(0, 3, 1, 2), buffer


def create_feature_map(*shape):
    return create_nan_tensor(*shape)[0].copy_(torch.randn(shape))


def create_fused_mdc(block, **options):
    convs = [submodule for submodule in copy.deepcopy(block).to(DEVICE).modules() if isinstance(submodule, Conv)]
    for submodule in convs:
        submodule.fuse()
    return FusedMDC(
        [submodule.conv.weight for submodule in convs],
        [submodule.conv.bias for submodule in convs],
        convs[0].negative_slope,
        **options,
    )


def assert_matches_reference(in_channels, channels, negative_slope, batch, height, width, **options):
    block = randomize_parameters(MDC(in_channels, channels, negative_slope))
    x = create_feature_map(batch, in_channels, height, width)
    out, buffer = create_nan_tensor(batch, 4 * channels, height, width)
    assert create_fused_mdc(block, **options)(x, out) is out
    expected = block.double()(x.cpu().double())
    for actual_branch, expected_branch in zip(out.chunk(4, 1), expected.chunk(4, 1), strict=True):
        assert compute_relative_error(actual_branch, expected_branch) < TOLERANCE
    assert buffer.isnan().sum() == 2 * GUARD_SIZE


@pytest.mark.parametrize("negative_slope", NEGATIVE_SLOPES.values())
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 13, 13), (1, 7, 19), (1, 3, 2), (1, 1, 9), (1, 9, 1), (3, 5, 6)])
def test_mdc_matches_reference_on_irregular_shapes(shape, negative_slope):
    assert_matches_reference(48, 16, negative_slope, *shape)


@pytest.mark.parametrize(("in_channels", "channels", "negative_slope"), [*MODEL_BLOCKS, (80, 48, 0.1)])
def test_mdc_matches_reference_at_model_widths(in_channels, channels, negative_slope):
    tile = select_tile(
        H100, GemmShape(10**6, channels, in_channels, 1)
    )  # few programs, which keeps the interpreter fast
    assert_matches_reference(in_channels, channels, negative_slope, 1, 5, 6, tile_selector=lambda *_: tile)


@pytest.mark.parametrize("tile", sorted({rule.tile for rule in HOPPER_TILE_RULES + ORIN_TILE_RULES}), ids=str)
def test_mdc_matches_reference_with_every_tile(tile):
    assert_matches_reference(80, 32, 0.1, 2, 7, 5, tile_selector=lambda *_: tile)


def test_mdc_accepts_changing_shapes_and_layouts():
    block = randomize_parameters(MDC(16, 16, 0.0))
    kernel = create_fused_mdc(block)
    block.double()
    channels_first = torch.randn(1, 16, 4, 6, device=DEVICE).half()
    misaligned = torch.randn(24 * 16 + 1, device=DEVICE).half()[1:].view(1, 6, 4, 16).permute(0, 3, 1, 2)
    for x in (
        channels_first,
        misaligned,
        create_feature_map(2, 16, 9, 9)[:, :, 1:6, 2:],
        create_feature_map(1, 32, 3, 3)[:, 16:],
    ):
        assert compute_relative_error(kernel(x), block(x.cpu().double())) < TOLERANCE
    assert kernel(channels_first[:0]).shape == (0, 64, 4, 6)


@pytest.mark.parametrize(("kernel_size", "stride", "out_channels"), [(1, 1, 5), (1, 2, 20), (3, 1, 48), (3, 2, 32)])
@pytest.mark.parametrize("shape", [(2, 7, 6), (1, 1, 1)])
def test_conv_matches_reference(kernel_size, stride, out_channels, shape):
    conv = randomize_parameters(torch.nn.Conv2d(32, out_channels, kernel_size, stride, kernel_size // 2))
    x = create_feature_map(shape[0], 32, *shape[1:])
    actual = FusedConv([conv.weight.to(DEVICE)], [conv.bias.to(DEVICE)], 1.0, stride)(x)
    assert compute_relative_error(actual, conv.double()(x.cpu().double())) < TOLERANCE


def test_conv_writes_channel_slice_and_adds_residual():
    conv = randomize_parameters(torch.nn.Conv2d(16, 32, 3, padding=1))
    parent = create_nan_tensor(2, 80, 5, 4)[0]
    x, residual = parent[:, :16].copy_(torch.randn(2, 16, 5, 4)), create_feature_map(2, 48, 5, 4)[:, 16:]
    FusedConv([conv.weight.to(DEVICE)], [conv.bias.to(DEVICE)], 0.0)(x, parent[:, 32:64], residual)
    expected = conv.double()(x.cpu().double()).relu() + residual.cpu()
    assert compute_relative_error(parent[:, 32:64], expected) < TOLERANCE
    assert parent[:, 16:32].isnan().all() and parent[:, 64:].isnan().all()


def test_invalid_arguments_are_named():
    kernel, x = create_fused_mdc(randomize_parameters(MDC(16, 16, 0.0))), create_feature_map(1, 16, 2, 2)
    for invalid_tensor in (x.float(), x[0], x[:, :8]):
        with pytest.raises(ValueError, match=r"expected float16 \(batch, 16, height, width\)"):
            kernel(invalid_tensor)
    for invalid_tensor in (create_feature_map(1, 64, 2, 3), create_feature_map(1, 64, 2, 2).contiguous()):
        with pytest.raises(ValueError, match="out must be aligned, channels-last"):
            kernel(x, invalid_tensor)
    with pytest.raises(ValueError, match="multiple of 16, got 24"):
        create_fused_mdc(randomize_parameters(MDC(16, 24, 0.0)))
    with pytest.raises(ValueError, match="negative_slope"):
        create_fused_mdc(randomize_parameters(MDC(16, 16, 2.0)))
    with pytest.raises(ValueError, match="a 1x1 and three 3x3s"):
        FusedMDC([torch.ones(16, 16, 1, 1)] * 4, [torch.ones(16)] * 4, 0.0)


@pytest.mark.parametrize("device", [ORIN, H100])
def test_tile_grows_with_pixel_count_and_fits_channel_count(device):
    for out_channels in (5, 16, 20, 32, 48, 64, 96, 160, 256, 1024):
        small_tile, large_tile = (
            select_tile(device, GemmShape(pixel_count, out_channels, 288, 1)) for pixel_count in (64, 10**6)
        )
        assert small_tile.block_m * small_tile.block_n <= large_tile.block_m * large_tile.block_n
        assert large_tile.block_n < 2 * max(out_channels, 16)
