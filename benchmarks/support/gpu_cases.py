"""The MDC shapes of the models, their cuDNN baselines and the parity check."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from edgeheads.model.architecture import ARCHITECTURES
from edgeheads.model.artifacts import BUNDLED_MODELS, MANIFEST_FILE, resolve_model_directory
from edgeheads.model.blocks import DILATIONS, NEGATIVE_SLOPES
from edgeheads.model.priors import compute_widescreen_shape
from support.gpu_timing import get_stream

PAPER_INPUT_SHAPE = (416, 416)  # that architecture has no bundled manifest
TOLERANCE = 1e-3  # on the relative norm of the error; rounding twice to FP16 gives about 3e-4

Block = Callable[[Tensor], Tensor]


class Case(NamedTuple):
    """One MDC block and the shape of its input."""

    model: str
    in_channels: int
    branch_channels: int
    negative_slope: float
    batch_size: int
    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.model} {self.batch_size}x{self.height}x{self.width} {self.in_channels}->4x{self.branch_channels}"

    @property
    def pixel_count(self) -> int:
        return self.batch_size * self.height * self.width

    def create_tensors(self, device: torch.device) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """Return a random input, and four weights and biases that are scaled to keep activations near 1."""

        def sample_normal(*shape: int, std: float = 1.0) -> Tensor:
            return (torch.randn(shape, device=device) * std).half().contiguous(memory_format=torch.channels_last)

        channels = self.branch_channels
        weights = [sample_normal(channels, self.in_channels, 1, 1, std=self.in_channels**-0.5)]
        weights += [sample_normal(channels, channels, 3, 3, std=(9 * channels) ** -0.5) for _ in DILATIONS]
        biases = [torch.randn(channels, device=device).half() / 4 for _ in weights]
        return sample_normal(self.batch_size, self.in_channels, self.height, self.width), weights, biases


def read_input_shapes() -> dict[str, tuple[int, int]]:
    """Return each model's default input height and width: for a bundled model, a 16:9 frame at its manifest's size."""
    shapes = {}
    for model in BUNDLED_MODELS:  # `Manifest.load` would require pydantic
        manifest = json.loads((resolve_model_directory(model) / MANIFEST_FILE).read_text())
        shapes[model] = compute_widescreen_shape(manifest["size"])
    return {**shapes, "paper": PAPER_INPUT_SHAPE}


def list_model_cases(batch_sizes: Sequence[int]) -> list[Case]:
    """Return both MDC blocks of each model, at its default input shape and each of `batch_sizes`."""
    cases = []
    for batch_size in batch_sizes:
        for model, (height, width) in read_input_shapes().items():
            negative_slope = NEGATIVE_SLOPES[ARCHITECTURES[model].activation]
            for level in ARCHITECTURES[model].levels[:-1]:
                shape = height // level.stride, width // level.stride
                cases.append(Case(model, level.tap + level.up, level.width, negative_slope, batch_size, *shape))
    return cases


def _run_unfused_conv(x: Tensor, weight: Tensor, bias: Tensor, negative_slope: float, dilation: int) -> Tensor:
    y = functional.conv2d(x, weight, bias, 1, dilation * (weight.shape[-1] // 2), dilation)
    return functional.leaky_relu_(y, negative_slope) if negative_slope else y.relu_()


def _run_conv_relu(x: Tensor, weight: Tensor, bias: Tensor, negative_slope: float, dilation: int) -> Tensor:
    padding = dilation * (weight.shape[-1] // 2)
    return torch.cudnn_convolution_relu(x, weight, bias, (1, 1), (padding, padding), (dilation, dilation), 1)


def run_sequential_mdc(
    x: Tensor,
    weights: list[Tensor],
    biases: list[Tensor],
    negative_slope: float,
    conv: Callable[..., Tensor] = _run_unfused_conv,
) -> Tensor:
    """Run the block as four calls of `conv` on one stream."""
    x = conv(x, weights[0], biases[0], negative_slope, 1)
    branches = [conv(x, weights[i], biases[i], negative_slope, dilation) for i, dilation in enumerate(DILATIONS, 1)]
    return torch.cat([x, *branches], 1)


def run_multistream_mdc(x: Tensor, weights: list[Tensor], biases: list[Tensor], negative_slope: float) -> Tensor:
    """Run the block with each branch on its own stream, so that a CUDA graph runs the three concurrently."""
    conv = _run_unfused_conv if negative_slope else _run_conv_relu
    outputs = [conv(x, weights[0], biases[0], negative_slope, 1)]
    main_stream = torch.cuda.current_stream()
    for index, dilation in enumerate(DILATIONS, 1):
        get_stream(index).wait_stream(main_stream)
        with torch.cuda.stream(get_stream(index)):
            outputs.append(conv(outputs[0], weights[index], biases[index], negative_slope, dilation))
    for index in range(1, len(outputs)):
        main_stream.wait_stream(get_stream(index))
    return torch.cat(outputs, 1)


def create_cudnn_blocks(weights: list[Tensor], biases: list[Tensor], negative_slope: float) -> dict[str, Block]:
    """Return the cuDNN implementations of the block, by name. cuDNN fuses only ReLU into a convolution."""
    torch.backends.cudnn.benchmark = True
    unfused = partial(run_sequential_mdc, weights=weights, biases=biases, negative_slope=negative_slope)
    if negative_slope or not weights[0].is_cuda:
        return {"cudnn": unfused}
    return {"cudnn": unfused, "cudnn+relu": partial(unfused, conv=_run_conv_relu)}


def run_reference_mdc(x: Tensor, weights: list[Tensor], biases: list[Tensor], negative_slope: float) -> Tensor:
    """Run the block in FP32, with TF32 disabled."""
    weights, biases = [weight.float() for weight in weights], [bias.float() for bias in biases]
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
        return run_sequential_mdc(x.float(), weights, biases, negative_slope)


def check_parity(name: str, actual: Tensor, expected: Tensor, tolerance: float = TOLERANCE) -> float:
    """Return the relative error of `actual`, or raise `ArithmeticError` if it is above `tolerance` or NaN."""
    error = float((actual.float() - expected).norm() / expected.norm())
    if not error <= tolerance:
        raise ArithmeticError(f"{name} differs from the reference by {error:.1e}; the tolerance is {tolerance:.0e}")
    return error


def create_nan_output(like: Tensor) -> Tensor:
    """Return a channels-last FP16 tensor of NaN, so that an unwritten element fails the parity check."""
    return torch.full(like.shape, torch.nan, dtype=torch.half, device=like.device).to(memory_format=torch.channels_last)
