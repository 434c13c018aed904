"""Convolution, bias, activation and residual as one implicit GEMM in Triton: FP16, FP32 accumulation, channels-last.

Padding is a mask on the loads, and the input and output may be channel slices of wider tensors, so no tensor is ever
padded, gathered or concatenated. One launch can run several 3x3 convolutions of one input, at dilations 1, 2, 4, ...

A tensor's pitch is the number of elements from one pixel to the next.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from .conv_tiles import H100, ORIN, DeviceSpec, GemmShape, Tile, select_tile

CHANNEL_MULTIPLE = 16  # the K dimension of a tensor core instruction
ALIGNMENT_BYTES = 16  # the width of the asynchronous copies
WARP_SIZE = 32

TileSelector = Callable[[DeviceSpec, GemmShape], Tile]


@triton.jit
def _conv_kernel(
    input_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    residual_ptr: tl.tensor,
    output_ptr: tl.tensor,
    pixel_count: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    IN_CHANNELS: tl.constexpr,
    BRANCH_CHANNELS: tl.constexpr,
    BRANCH_COUNT: tl.constexpr,
    TAP_COUNT: tl.constexpr,
    STRIDE: tl.constexpr,
    NEGATIVE_SLOPE: tl.constexpr,
    INPUT_PITCH: tl.constexpr,
    RESIDUAL_PITCH: tl.constexpr,
    OUTPUT_PITCH: tl.constexpr,
    IS_HOPPER: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    """Compute one tile of output pixels (M) by output channels (N), reduced over taps and input channels (K)."""
    K: tl.constexpr = TAP_COUNT * IN_CHANNELS
    N_BLOCKS: tl.constexpr = (BRANCH_CHANNELS + BLOCK_N - 1) // BLOCK_N

    # Consecutive programs read the same pixels, so those are fetched from DRAM once even with Orin's small L2 cache.
    program_id = tl.program_id(0)
    m = program_id // (BRANCH_COUNT * N_BLOCKS) * BLOCK_M + tl.arange(0, BLOCK_M)
    branch = program_id // N_BLOCKS % BRANCH_COUNT
    n = program_id % N_BLOCKS * BLOCK_N + tl.arange(0, BLOCK_N)
    mask_m = m < pixel_count
    mask_n = (n < BRANCH_CHANNELS) | (BRANCH_CHANNELS % BLOCK_N == 0)
    out_channel = branch * BRANCH_CHANNELS + n
    bias = tl.load(bias_ptr + out_channel, mask_n)
    weight_ptrs = weight_ptr + out_channel[None, :] * K

    out_height, out_width = (height + STRIDE - 1) // STRIDE, (width + STRIDE - 1) // STRIDE
    x = m % out_width * STRIDE
    y = m // out_width % out_height * STRIDE
    center_pixel = m if STRIDE == 1 else (m // out_width // out_height * height + y) * width + x
    input_ptrs = input_ptr + center_pixel.to(tl.int64)[:, None] * INPUT_PITCH
    # Bit 3 * row + column of `tap_bits` is set if that tap of a 3x3 kernel is inside the feature map.
    dilation = 1 << branch
    column_bits = tl.where(x >= dilation, 0b011, 0b010) | tl.where(x + dilation < width, 0b100, 0)
    row_bits = tl.where(y >= dilation, 0o011, 0o010) | tl.where(y + dilation < height, 0o100, 0)
    tap_bits = tl.where(mask_m, column_bits * row_bits, 0)[:, None]

    if IS_HOPPER:  # programmatic dependent launch: the code above can run while the previous kernel writes the input
        gdc_wait()
        gdc_launch_dependents()

    accumulator = tl.full((BLOCK_M, BLOCK_N), 0, tl.float32)
    for k_start in range(0, K, BLOCK_K):
        k = tl.multiple_of(k_start, BLOCK_K) + tl.arange(0, BLOCK_K)
        mask_k = (k < K) | (K % BLOCK_K == 0)
        if TAP_COUNT == 1:
            a = tl.load(input_ptrs + k[None, :], mask_m[:, None] & mask_k[None, :], 0.0)
        else:
            # One iteration may span several taps, which keeps the loop short when there are few input channels.
            tap = (k_start if IN_CHANNELS % BLOCK_K == 0 else k[None, :]) // IN_CHANNELS
            pixel_offset = ((tap // 3 - 1) * width + tap % 3 - 1) * dilation
            tap_ptrs = input_ptrs + (pixel_offset * INPUT_PITCH + k[None, :] % IN_CHANNELS)
            a = tl.load(tap_ptrs, ((tap_bits >> tap) & 1) != 0, 0.0)
        b = tl.load(weight_ptrs + k[:, None], mask_k[:, None] & mask_n[None, :], 0.0)
        accumulator = tl.dot(a, b, accumulator)

    accumulator += bias[None, :]
    accumulator = tl.maximum(accumulator, accumulator * NEGATIVE_SLOPE)
    out_pixel, out_mask = m.to(tl.int64)[:, None], mask_m[:, None] & mask_n[None, :]
    if RESIDUAL_PITCH:
        accumulator += tl.load(residual_ptr + out_pixel * RESIDUAL_PITCH + out_channel[None, :], out_mask, 0.0)
    tl.store(output_ptr + out_pixel * OUTPUT_PITCH + out_channel[None, :], accumulator.to(tl.float16), out_mask)


IS_INTERPRETED = not isinstance(_conv_kernel, triton.JITFunction)


class KernelConfig(NamedTuple):
    """The compile-time parameters of the kernel, in the order of its arguments.

    Batch size, height and width are run-time arguments. A `residual_pitch` of 0 means that there is no residual.
    """

    in_channels: int
    branch_channels: int
    branch_count: int
    tap_count: int
    stride: int
    negative_slope: float
    input_pitch: int
    residual_pitch: int
    output_pitch: int
    use_dependent_launch: bool
    tile: Tile

    @property
    def iteration_count(self) -> int:
        """The number of iterations of the reduction loop."""
        return -(-self.tap_count * self.in_channels // self.tile.block_k)

    def get_constexprs(self, capability: int) -> tuple[Any, ...]:
        """Return the kernel's `tl.constexpr` arguments for a compute capability such as 87."""
        return (*self[:-2], capability == H100.capability, self.tile.block_m, self.tile.block_n, self.tile.block_k)


def compile_kernel(config: KernelConfig, capability: int) -> Any:
    """Compile the kernel ahead of time. This needs no GPU, and Triton caches the result on disk.

    Args:
        config: The compile-time parameters.
        capability: The target compute capability, such as 87.

    Returns:
        Triton's `CompiledKernel`.
    """
    types = ["*fp16", "*fp16", "*fp32", "*fp16", "*fp16", "i32", "i32", "i32"]
    names = _conv_kernel.arg_names
    constexprs = dict(zip(names[len(types) :], config.get_constexprs(capability), strict=True))
    signature = dict(zip(names, types + ["constexpr"] * len(constexprs), strict=True))
    pointer_indices = [index for index, type_name in enumerate(types) if type_name.startswith("*")]
    attributes = {(index,): [["tt.divisibility", ALIGNMENT_BYTES]] for index in pointer_indices}
    options = {
        "num_warps": config.tile.num_warps,
        "num_stages": min(config.tile.num_stages, config.iteration_count + 1),
        "launch_pdl": config.use_dependent_launch and constexprs["IS_HOPPER"],
    }
    # ASTSource is not a stable API. tests/kernels/test_conv_compilation.py checks it against the installed Triton.
    source = ASTSource(_conv_kernel, signature, constexprs, attributes)
    return triton.compile(source, GPUTarget("cuda", capability, WARP_SIZE), options)


@cache
def get_device_spec(device: torch.device) -> DeviceSpec:
    """Return the properties of `device` that tile selection uses. Under Triton's interpreter they are Orin's.

    Raises:
        ValueError: `device` is not a CUDA device, and the interpreter is off.
    """
    if IS_INTERPRETED:
        return ORIN
    if device.type != "cuda":
        raise ValueError(f"the Triton kernel needs CUDA tensors (or TRITON_INTERPRET=1), got {device}")
    properties = torch.cuda.get_device_properties(device)
    return DeviceSpec(10 * properties.major + properties.minor, properties.multi_processor_count)


@cache
def _load_kernel(config: KernelConfig, device: torch.device) -> Any:
    # Launching the compiled kernel skips Triton's inspection of the arguments, which takes longer than the kernel.
    return _conv_kernel if IS_INTERPRETED else compile_kernel(config, get_device_spec(device).capability)


class FusedConv:
    """A 1x1 or zero-padded 3x3 convolution with a bias and a leaky ReLU, in one launch.

    The kernel runs on the device of the weights, which must be the current device.

    Args:
        weights: One (branch_channels, in_channels, k, k) tensor per branch, where k is 1 or 3 and `in_channels` is a
            multiple of 16. The branches have dilations 1, 2, 4, ..., and their outputs are concatenated.
        biases: One (branch_channels,) tensor per branch.
        negative_slope: The activation's slope below zero, from 0 (ReLU) to 1 (no activation).
        stride: The stride in both directions.
        use_dependent_launch: On Hopper, start the kernel before the previous one has finished.
        tile_selector: Selects the tile for a device and a GEMM shape.

    Raises:
        ValueError: A shape or `negative_slope` is invalid, or the weights are not on a CUDA device.
    """

    def __init__(
        self,
        weights: Sequence[Tensor],
        biases: Sequence[Tensor],
        negative_slope: float,
        stride: int = 1,
        use_dependent_launch: bool = True,
        tile_selector: TileSelector = select_tile,
    ) -> None:
        self.branch_channels, self.in_channels, kernel_size = weights[0].shape[:3]
        self.branch_count, self.tap_count = len(weights), kernel_size * kernel_size
        self.stride, self.negative_slope = stride, float(negative_slope)
        shapes = [tuple(tensor.shape) for tensor in (*weights, *biases)]
        weight_shape = (self.branch_channels, self.in_channels, kernel_size, kernel_size)
        expected_shapes = [weight_shape] * self.branch_count + [(self.branch_channels,)] * self.branch_count
        if kernel_size not in (1, 3) or shapes != expected_shapes:
            raise ValueError(f"expected 1x1 or 3x3 weights of one shape, and a bias for each, got shapes {shapes}")
        if self.in_channels % CHANNEL_MULTIPLE:
            raise ValueError(f"input channels must be a multiple of {CHANNEL_MULTIPLE}, got {self.in_channels}")
        if not 0 <= negative_slope <= 1:
            raise ValueError(f"negative_slope must be from 0 to 1, got {negative_slope}")
        self.device = weights[0].device
        self._device_spec = get_device_spec(self.device)
        self._use_dependent_launch, self._tile_selector = use_dependent_launch, tile_selector
        self._weight = torch.cat([weight.detach().permute(0, 2, 3, 1).flatten(1) for weight in weights]).half()
        self._bias = torch.cat(list(biases)).detach().float()
        self._cached_launch: tuple[tuple[int, ...], Any, tuple[Any, ...]] = ((), None, ())

    def __call__(self, x: Tensor, out: Tensor | None = None, residual: Tensor | None = None) -> Tensor:
        """Run the convolution. All tensors are FP16, and channels-last or channel slices of channels-last tensors.

        Args:
            x: (N, in_channels, H, W). It is copied if it has another layout.
            out: The tensor to write. None allocates one.
            residual: A tensor of the output's shape, which is added after the activation.

        Returns:
            (N, branch_count * branch_channels, ceil(H / stride), ceil(W / stride)), which is `out` if that is given.

        Raises:
            ValueError: A tensor has the wrong shape, dtype or device, or `out` or `residual` has the wrong layout.
        """
        x, input_pitch = self.prepare_input(x)
        out, output_pitch = self.prepare_output(x, self.branch_count * self.branch_channels, out)
        residual_pitch = 0 if residual is None else _validate_tensor("residual", residual, out.shape, self.device)
        self.launch_kernel(x, out if residual is None else residual, out, input_pitch, residual_pitch, output_pitch)
        return out

    def prepare_input(self, x: Tensor) -> tuple[Tensor, int]:
        """Validate `x`, and return it, or a channels-last copy if the kernel cannot read it, with its pitch."""
        if x.ndim != 4 or x.shape[1] != self.in_channels or x.dtype != torch.float16 or x.device != self.device:
            raise ValueError(
                f"expected float16 (batch, {self.in_channels}, height, width) on {self.device}, "
                f"got {x.dtype} {tuple(x.shape)} on {x.device}"
            )
        pitch = _compute_pitch(x)
        return (x, pitch) if pitch else (x.clone(memory_format=torch.channels_last), self.in_channels)

    def prepare_output(self, x: Tensor, channels: int, out: Tensor | None) -> tuple[Tensor, int]:
        """Validate `out`, or allocate an output of `channels` channels for `x`, and return it with its pitch."""
        batch_size, _, height, width = x.shape
        shape = (batch_size, channels, -(-height // self.stride), -(-width // self.stride))
        if out is None:
            return torch.empty(shape, dtype=x.dtype, device=self.device, memory_format=torch.channels_last), channels
        return out, _validate_tensor("out", out, shape, self.device)

    def launch_kernel(self, x: Tensor, residual: Tensor, out: Tensor, *pitches: int) -> None:
        """Launch without validation. Only the tensors' base addresses and the batch, height and width of `x` are read.

        Args:
            x: The input.
            residual: The residual, which is not read if its pitch is 0.
            out: The output.
            pitches: The pitches of `x`, `residual` and `out`.
        """
        batch_size, _, height, width = x.shape
        pixel_count = batch_size * -(-height // self.stride) * -(-width // self.stride)
        if not pixel_count:
            return
        key, launcher, constexprs = self._cached_launch
        if key != (pixel_count, *pitches):
            gemm = GemmShape(pixel_count, self.branch_channels, self.tap_count * self.in_channels, self.branch_count)
            tile = self._tile_selector(self._device_spec, gemm)
            geometry = self.in_channels, self.branch_channels, self.branch_count, self.tap_count, self.stride
            config = KernelConfig._make((*geometry, self.negative_slope, *pitches, self._use_dependent_launch, tile))
            launcher = _load_kernel(config, self.device)[gemm.count_programs(tile), 1, 1]
            constexprs = config.get_constexprs(self._device_spec.capability)
            self._cached_launch = (pixel_count, *pitches), launcher, constexprs
        launcher(x, self._weight, self._bias, residual, out, pixel_count, height, width, *constexprs)


def _compute_pitch(tensor: Tensor) -> int:
    """Return the pitch, or 0 unless the pixels are aligned, evenly spaced and contiguous in their channels."""
    batch_size, channels, height, width = tensor.shape
    if tensor.data_ptr() % ALIGNMENT_BYTES:
        return 0
    if tensor.is_contiguous(memory_format=torch.channels_last):
        return channels
    batch_stride, channel_stride, row_stride, column_stride = tensor.stride()
    # The stride of a dimension of size 1 is arbitrary.
    pitch = column_stride if width > 1 else row_stride if height > 1 else batch_stride
    are_rows_even = height == 1 or row_stride == width * pitch
    are_images_even = batch_size == 1 or batch_stride == height * width * pitch
    is_aligned = pitch * 2 % ALIGNMENT_BYTES == 0
    return (
        pitch if channel_stride == 1 and are_rows_even and are_images_even and pitch >= channels and is_aligned else 0
    )


def _validate_tensor(name: str, tensor: Tensor, shape: tuple[int, ...], device: torch.device) -> int:
    """Return the pitch of the argument `name`, or raise `ValueError` if the kernel cannot use it in place."""
    is_expected_type = (tensor.shape, tensor.dtype, tensor.device) == (shape, torch.float16, device)
    if not is_expected_type or not (pitch := _compute_pitch(tensor)):
        raise ValueError(
            f"{name} must be aligned, channels-last float16 {tuple(shape)} on {device}, "
            f"got {tensor.dtype} {tuple(tensor.shape)} with strides {tensor.stride()} on {tensor.device}"
        )
    return pitch
