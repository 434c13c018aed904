"""The INT8 model for ONNX Runtime on a CPU: channels-last uint8 from the input to the detection heads.

It uses the operators that ONNX Runtime executes, so its speed does not depend on which fusions the graph optimizer of
a particular version applies.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx

from edgeheads.export.calibration import ActivationStatistics
from edgeheads.export.graph_builder import GraphBuilder
from edgeheads.export.quantization import QuantizationConfig, QuantizedConv, quantize_convolutions
from edgeheads.export.tracing import Layer, get_output_layers
from edgeheads.model.artifacts import ONNX_INPUT_NAME, ONNX_OUTPUT_NAME
from edgeheads.model.box_coder import LOGIT_INDEX
from edgeheads.model.manifest import Manifest

_CONTRIB_DOMAIN = "com.microsoft"
_UINT8_MAX = 255
_LOGIT_RANGE = 8.0  # covers scores from 0.0004 to 0.9996; the background's far lower logits would waste the 256 levels


class _QuantizationParameters(NamedTuple):
    scale: np.float32
    zero_point: np.uint8


def build_ort_int8_model(layers: list[Layer], manifest: Manifest, statistics: ActivationStatistics) -> onnx.ModelProto:
    """Build the INT8 model for ONNX Runtime's CPU provider.

    Args:
        layers: The traced network.
        manifest: The manifest to store in the metadata.
        statistics: The network's calibrated activations.
    """
    # With a zero point of 0, saturation to uint8 implements ReLU.
    zero_point = 128 if any(layer.negative_slope for layer in layers) else 0
    convolutions = quantize_convolutions(layers, statistics, QuantizationConfig(_UINT8_MAX - zero_point))
    parameters = {ONNX_INPUT_NAME: _QuantizationParameters(np.float32(1), np.uint8(0))}
    graph = GraphBuilder()
    for layer in layers:
        name, input_name = layer.name, layer.inputs[0]
        if layer.is_output:
            parameters[name] = _compute_output_parameters(layer, statistics)
        else:
            scale = convolutions[name].output_scale if layer.kind == "conv" else 1
            parameters[name] = _QuantizationParameters(np.float32(scale), np.uint8(zero_point))
        if layer.kind == "conv":
            _add_convolution(graph, layer, convolutions[name], parameters[input_name], parameters[name])
        elif layer.kind == "add":
            operands = (value for operand in layer.inputs for value in (operand, *parameters[operand]))
            graph.add_node("QLinearAdd", name, *operands, *parameters[name], domain=_CONTRIB_DOMAIN)
        elif layer.kind == "concat":
            graph.add_node("Concat", name, *layer.inputs, axis=3)
        else:
            _add_upsampling(graph, name, input_name)
    outputs = [
        graph.add_node("DequantizeLinear", f"{name}.real", graph.flatten_output(name), *parameters[name])
        for name in (layer.name for layer in get_output_layers(layers))
    ]
    graph.add_node("Concat", ONNX_OUTPUT_NAME, *outputs, axis=1)
    return graph.build_model(manifest, "int8")


def _compute_output_parameters(layer: Layer, statistics: ActivationStatistics) -> _QuantizationParameters:
    """Cover the calibrated box deltas, and logits within `_LOGIT_RANGE`."""
    minimum = statistics.minimum[layer.name][:LOGIT_INDEX].min(initial=-_LOGIT_RANGE)
    maximum = statistics.maximum[layer.name][:LOGIT_INDEX].max(initial=_LOGIT_RANGE)
    scale = (maximum - minimum) / _UINT8_MAX
    return _QuantizationParameters(np.float32(scale), np.uint8(round(-minimum / scale)))


def _add_upsampling(graph: GraphBuilder, name: str, input_name: str) -> None:
    # Repeating each pixel and then each row copies contiguous blocks, in a ninth of the time of Resize.
    repeated = graph.add_node("Tile", f"{name}.tiled", input_name, [1, 1, 2, 2])
    input_shape = graph.add_node("Shape", f"{name}.small", input_name)
    graph.add_node("Reshape", name, repeated, graph.add_node("Mul", f"{name}.shape", input_shape, [1, 2, 2, 1]))


def _add_convolution(
    graph: GraphBuilder,
    layer: Layer,
    conv: QuantizedConv,
    input_parameters: _QuantizationParameters,
    output_parameters: _QuantizationParameters,
) -> None:
    input_name, weight, attributes = layer.inputs[0], conv.weight, layer.conv_attributes
    out_channels, in_channels, kernel_size, _ = weight.shape
    if input_name == ONNX_INPUT_NAME and kernel_size == layer.stride and not layer.padding:
        # The fast kernel needs a multiple of four input channels. Reshaped to one pixel, a row of a patch has twelve.
        row_channels = kernel_size * in_channels
        input_name = graph.add_node("Reshape", f"{ONNX_INPUT_NAME}.patches", input_name, [0, 0, -1, row_channels])
        weight = weight.transpose(0, 3, 1, 2).reshape(out_channels, row_channels, kernel_size, 1)
        attributes |= {"kernel_shape": [kernel_size, 1], "strides": [kernel_size, 1]}
    bias = np.rint(conv.bias / (conv.weight_scale * input_parameters.scale)).astype(np.int32)
    weight_parameters = conv.weight_scale, np.zeros(out_channels, np.int8)
    inputs = input_name, *input_parameters, weight, *weight_parameters, *output_parameters, bias
    conv_name = f"{layer.name}.conv" if layer.negative_slope else layer.name
    graph.add_node("QLinearConv", conv_name, *inputs, domain=_CONTRIB_DOMAIN, channels_last=1, **attributes)
    if layer.negative_slope:
        graph.add_node(
            "QLinearLeakyRelu",
            layer.name,
            conv_name,
            *output_parameters,
            *output_parameters,
            domain=_CONTRIB_DOMAIN,
            alpha=layer.negative_slope,
        )
