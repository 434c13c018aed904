"""Post-training quantization, for both ONNX Runtime and TensorRT.

Runtimes support per-tensor activation scales and per-channel weight scales. So each activation's per-channel scales
are folded into the weights that produce and consume it, which is exact for ReLU and Leaky ReLU. Activation tensors
then have scale 1, and no concatenation needs to requantize.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeheads.export.calibration import ActivationStatistics
from edgeheads.export.tracing import FloatArray, Layer
from edgeheads.model.artifacts import ONNX_INPUT_NAME

INT8_MAX = 127
_MAX_QUANTIZED_BIAS = 2**24  # leaves headroom in the int32 accumulator
_EPSILON = 1e-12


@dataclass(frozen=True)
class QuantizationConfig:
    """How activation ranges become scales. The defaults are empirical.

    Attributes:
        activation_max: The integer that a tensor's calibrated absolute maximum maps to.
        min_range_ratio: The lower bound of a channel's range, as a fraction of its tensor's. A channel that was
            inactive during calibration may be active in another scene.
        equalization_exponent: A channel's scale is proportional to its range ratio to this power: 0 is per-tensor
            quantization, and 1 gives every channel the full integer range. Full equalization would coarsen the next
            layer's weights, and leave no headroom for scenes unlike the calibration images.
        residual_input_quantile: The fraction of the channels of a residual chain's input that fit its finer tensor
            scale. The other channels widen the scales of the whole chain.
    """

    activation_max: int
    min_range_ratio: float = 1 / 16
    equalization_exponent: float = 0.75
    residual_input_quantile: float = 0.5


@dataclass(frozen=True, eq=False)
class QuantizedConv:
    """A convolution `weight_scale * weight * input + bias`, with the activation scales folded in.

    Its input and output are in units of their per-channel scales. An output layer produces real values.

    Attributes:
        weight: (out_channels, in_channels, kernel, kernel) symmetric integers.
        weight_scale: (out_channels,).
        bias: (out_channels,).
        output_scale: The per-tensor scale of the output, which is 1 except at the input of a residual chain.
    """

    weight: NDArray[np.int8]
    weight_scale: FloatArray
    bias: FloatArray
    output_scale: float


def quantize_convolutions(
    layers: list[Layer], statistics: ActivationStatistics, config: QuantizationConfig
) -> dict[str, QuantizedConv]:
    """Quantize every convolution, with bias correction.

    Args:
        layers: The traced network.
        statistics: Its calibrated activations.
        config: The quantization settings.

    Returns:
        The quantized convolutions by layer name.
    """
    channel_scales, tensor_scales = _compute_activation_scales(layers, statistics, config)
    convolutions = {}
    for layer in layers:
        if layer.kind != "conv":
            continue
        input_scales, output_scales = channel_scales[layer.inputs[0]], channel_scales[layer.name]
        weight = layer.weight * input_scales[:, None, None] / output_scales[:, None, None, None]
        bias = layer.bias / output_scales
        quantized_weight, weight_scale = quantize_weight(weight, bias)
        # Rounding shifts each filter's mean output, and the bias compensates for it.
        rounding_error = (weight - quantized_weight * weight_scale[:, None, None, None]).sum((2, 3))
        bias = bias + rounding_error @ (statistics.mean[layer.inputs[0]] / input_scales)
        output_scale = tensor_scales.get(layer.name, 1.0)
        convolutions[layer.name] = QuantizedConv(quantized_weight, weight_scale, bias, output_scale)
    return convolutions


def quantize_weight(weight: FloatArray, bias: FloatArray) -> tuple[NDArray[np.int8], FloatArray]:
    """Quantize a weight symmetrically per filter, so that it cannot saturate on any processor.

    Without VNNI, x86 adds the products of adjacent channels in 16 bits. Limiting the sum of each pair of weights to
    128 bounds that by 255 * 128 < 2**15, and keeps most of the bit that halving every weight would lose.

    Args:
        weight: (out_channels, in_channels, kernel, kernel).
        bias: (out_channels,).

    Returns:
        The integers, with the shape of `weight`, and the (out_channels,) scales.
    """
    filters = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)  # the order in which kernels read a filter
    pair_sums = filters[:, :-1:2] + filters[:, 1::2]
    abs_max = np.maximum(np.abs(filters).max(1), np.abs(pair_sums).max(1, initial=0))
    # Rounding adds less than 2 to a pair. The lower bound keeps a dead filter's bias in int32, and its scale positive.
    scale = np.maximum(abs_max / INT8_MAX, np.abs(bias) / _MAX_QUANTIZED_BIAS + _EPSILON).astype(np.float32)
    return _round_preserving_kernel_sums(weight / scale[:, None, None, None]), scale


def _round_preserving_kernel_sums(weight: FloatArray) -> NDArray[np.int8]:
    """Round by the largest remainder method. Adjacent pixels are correlated, so errors that sum to zero cancel."""
    kernels = weight.reshape(*weight.shape[:2], -1).clip(-INT8_MAX, INT8_MAX)
    floors = np.floor(kernels)
    remainders = kernels - floors
    ranks = np.argsort(np.argsort(-remainders, kind="stable"))
    return (floors + (ranks < np.rint(remainders.sum(-1, keepdims=True)))).astype(np.int8).reshape(weight.shape)


def _compute_activation_scales(
    layers: list[Layer], statistics: ActivationStatistics, config: QuantizationConfig
) -> tuple[dict[str, FloatArray], dict[str, float]]:
    """Return each tensor's per-channel scales, and the per-tensor scales that are not 1."""
    abs_maxima = {
        # A leaky convolution is quantized before its activation, where negative values are larger.
        layer.name: np.maximum(
            statistics.maximum[layer.name], -statistics.minimum[layer.name] / (layer.negative_slope or 1)
        )
        for layer in layers
    }
    # All tensors of a residual chain have the same channel scales. Its input also feeds a convolution, and can have a
    # much smaller range than the last sum, so it gets a finer tensor scale.
    tensor_scales = {}
    for chain in _find_residual_chains(layers):
        input_abs_max = abs_maxima[chain[0]]
        chain_abs_max = np.max([abs_maxima[name] for name in chain], 0)
        range_ratios = input_abs_max / np.maximum(chain_abs_max, _EPSILON)
        input_scale = max(float(np.quantile(range_ratios, config.residual_input_quantile)), config.min_range_ratio)
        tensor_scales[chain[0]] = input_scale
        abs_maxima.update(dict.fromkeys(chain, np.maximum(chain_abs_max, input_abs_max / np.float32(input_scale))))
    channel_scales = {ONNX_INPUT_NAME: np.ones(3, np.float32)}
    for layer in layers:
        if layer.kind in ("concat", "upsample"):
            channel_scales[layer.name] = np.concatenate([channel_scales[name] for name in layer.inputs])
        elif layer.is_output:
            channel_scales[layer.name] = np.ones_like(layer.bias)
        else:
            tensor_abs_max = float(abs_maxima[layer.name].max()) or 1.0
            range_ratios = np.maximum(abs_maxima[layer.name] / tensor_abs_max, config.min_range_ratio)
            channel_ranges = range_ratios**config.equalization_exponent * tensor_abs_max
            channel_scales[layer.name] = channel_ranges / config.activation_max
    return channel_scales, tensor_scales


def _find_residual_chains(layers: list[Layer]) -> list[list[str]]:
    """Return the tensor names of each run of consecutive residual blocks: its input, then each branch and sum."""
    chains: list[list[str]] = []
    for layer in layers:
        if layer.kind == "add":
            skip, branch = layer.inputs
            if not chains or chains[-1][-1] != skip:
                chains.append([skip])
            chains[-1] += [branch, layer.name]
    return chains
