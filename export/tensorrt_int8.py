"""The INT8 model for TensorRT: a floating-point graph with the Q/DQ pairs that `tensorrt_rules` requires."""

from __future__ import annotations

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from edgeheads.export.calibration import ActivationStatistics
from edgeheads.export.float_model import add_input, add_layer, add_output
from edgeheads.export.graph_builder import GraphBuilder
from edgeheads.export.quantization import QuantizationConfig, quantize_convolutions
from edgeheads.export.tracing import Layer, get_output_layers
from edgeheads.model.artifacts import ONNX_INPUT_NAME, ONNX_OUTPUT_NAME
from edgeheads.model.manifest import Manifest
from edgeheads.model.priors import compute_widescreen_shape

_INPUT_OFFSET = np.float32(128)  # subtracted from the input, so that all eight of its bits fit in int8
# Above 127, so the top of each range is clipped: ReLU leaves seven bits, and the finer scale outweighs rare clipping.
_QUANTIZATION_CONFIG = QuantizationConfig(activation_max=150)


def build_tensorrt_int8_model(
    layers: list[Layer], manifest: Manifest, statistics: ActivationStatistics
) -> onnx.ModelProto:
    """Build the INT8 model with explicit quantization.

    Args:
        layers: The traced network.
        manifest: The manifest to store in the metadata.
        statistics: The network's calibrated activations.
    """
    convolutions = quantize_convolutions(layers, statistics, _QUANTIZATION_CONFIG)
    # TensorRT fuses a residual branch with its Add only if the branch's output is not quantized.
    unquantized_names = {layer.inputs[1] for layer in layers if layer.kind == "add"}
    unquantized_names |= {layer.name for layer in get_output_layers(layers)}
    graph = GraphBuilder()
    tensor_names = {ONNX_INPUT_NAME: _add_quantized_input(graph, layers[0].padding)}
    for layer in layers:
        inputs: list[str | NDArray] = [tensor_names[name] for name in layer.inputs]
        output_scale = 1.0
        if layer.kind == "conv":
            conv = convolutions[layer.name]
            weight, bias = conv.weight * conv.weight_scale[:, None, None, None], conv.bias
            if layer.inputs == (ONNX_INPUT_NAME,):
                layer, bias = replace(layer, padding=0), bias + _INPUT_OFFSET * weight.sum((1, 2, 3), np.float32)
            # TensorRT 8.6 accepts no integer weights, only floating-point weights followed by a Q/DQ pair.
            inputs += [_add_qdq_pair(graph, f"{layer.name}.weight", weight, conv.weight_scale, axis=0), bias]
            output_scale = conv.output_scale
        add_layer(graph, layer, inputs)
        name = layer.name
        tensor_names[name] = name if name in unquantized_names else _add_qdq_pair(graph, name, name, output_scale)
    add_output(graph, layers, ONNX_OUTPUT_NAME)
    return graph.build_model(manifest, "int8")


def format_trtexec_command(onnx_path: Path, size: int) -> str:
    """Return the shell command that builds an engine for 16:9 frames, with TensorRT 8.6 to 10.

    Args:
        onnx_path: An FP16 or Q/DQ file.
        size: The long side of the input, in pixels.
    """
    height, width = compute_widescreen_shape(size)
    return shlex.join(
        [
            "/usr/src/tensorrt/bin/trtexec",
            f"--onnx={onnx_path}",
            *(["--int8", "--fp16"] if "int8" in onnx_path.name else ["--fp16"]),
            f"--shapes={ONNX_INPUT_NAME}:1x{height}x{width}x3",
            f"--saveEngine={onnx_path.with_suffix('.engine')}",
        ]
    )


def _add_quantized_input(graph: GraphBuilder, padding: int) -> str:
    name = add_input(graph, TensorProto.FLOAT)
    if padding:  # the first convolution pads with black, which is no longer 0 after the offset is subtracted
        name = graph.add_node("Pad", f"{ONNX_INPUT_NAME}.padded", name, [0, 0, padding, padding] * 2)
    centered = graph.add_node("Sub", f"{ONNX_INPUT_NAME}.centered", name, _INPUT_OFFSET)
    return _add_qdq_pair(graph, ONNX_INPUT_NAME, centered)


def _add_qdq_pair(
    graph: GraphBuilder, name: str, source: str | NDArray, scale: NDArray | float = 1.0, **attributes: int
) -> str:
    parameters = np.asarray(scale, np.float32), np.zeros(np.shape(scale), np.int8)
    quantized = graph.add_node("QuantizeLinear", f"{name}.q", source, *parameters, **attributes)
    return graph.add_node("DequantizeLinear", f"{name}.dq", quantized, *parameters, **attributes)
