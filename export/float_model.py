"""The FP32 and FP16 models, in standard ONNX operators."""

from __future__ import annotations

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from edgeheads.export.graph_builder import GraphBuilder
from edgeheads.export.tracing import Layer, get_output_layers
from edgeheads.model.artifacts import ONNX_INPUT_NAME, ONNX_OUTPUT_NAME
from edgeheads.model.manifest import Manifest


def build_float_model(layers: list[Layer], manifest: Manifest, half: bool = False) -> onnx.ModelProto:
    """Build a floating-point model, in which each layer's output is an NCHW tensor with the layer's name.

    Args:
        layers: The traced network.
        manifest: The manifest to store in the metadata.
        half: Whether to compute in FP16. The output is float32 either way.
    """
    graph = GraphBuilder()
    float_input = add_input(graph, TensorProto.FLOAT16 if half else TensorProto.FLOAT)
    for layer in layers:
        inputs: list[str | NDArray] = [float_input if name == ONNX_INPUT_NAME else name for name in layer.inputs]
        if layer.kind == "conv" and half:
            inputs += [layer.weight.astype(np.float16), layer.bias.astype(np.float16)]
        elif layer.kind == "conv":
            inputs += [_add_compact_weight(graph, layer), layer.bias]
        add_layer(graph, layer, inputs)
    if half:
        half_output = add_output(graph, layers, f"{ONNX_OUTPUT_NAME}.half")
        graph.add_node("Cast", ONNX_OUTPUT_NAME, half_output, to=TensorProto.FLOAT)
    else:
        add_output(graph, layers, ONNX_OUTPUT_NAME)
    return graph.build_model(manifest, "fp16" if half else "fp32")


def add_input(graph: GraphBuilder, dtype: int) -> str:
    """Convert the uint8 NHWC input to NCHW of the `TensorProto` type `dtype`, and return the result's name."""
    # The cast comes first, because it is the only operation that TensorRT supports on uint8.
    cast = graph.add_node("Cast", f"{ONNX_INPUT_NAME}.cast", ONNX_INPUT_NAME, to=dtype)
    return graph.add_node("Transpose", f"{ONNX_INPUT_NAME}.planes", cast, perm=[0, 3, 1, 2])


def add_layer(graph: GraphBuilder, layer: Layer, inputs: list[str | NDArray]) -> None:
    """Add the floating-point nodes of `layer`. A convolution's `inputs` end with its weight and bias."""
    if layer.kind == "add":
        graph.add_node("Add", layer.name, *inputs)
    elif layer.kind == "concat":
        graph.add_node("Concat", layer.name, *inputs, axis=1)
    elif layer.kind == "upsample":
        modes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        graph.add_node("Resize", layer.name, *inputs, "", np.array([1, 1, 2, 2], np.float32), **modes)
    elif layer.is_output:
        graph.add_node("Conv", layer.name, *inputs, **layer.conv_attributes)
    else:
        preactivation = graph.add_node("Conv", f"{layer.name}.conv", *inputs, **layer.conv_attributes)
        if layer.negative_slope:
            graph.add_node("LeakyRelu", layer.name, preactivation, alpha=layer.negative_slope)
        else:
            graph.add_node("Relu", layer.name, preactivation)


def add_output(graph: GraphBuilder, layers: list[Layer], name: str) -> str:
    """Concatenate the detection heads' NCHW maps into the (batch, priors, 5) tensor `name`, and return `name`."""
    channels_last_maps = [
        graph.add_node("Transpose", f"{layer.name}.cells", layer.name, perm=[0, 2, 3, 1])
        for layer in get_output_layers(layers)
    ]
    return graph.add_node("Concat", name, *map(graph.flatten_output, channels_last_maps), axis=1)


def _add_compact_weight(graph: GraphBuilder, layer: Layer) -> str | NDArray:
    """Store the fused weight as FP16 with a per-filter gain if that is lossless, and otherwise return it unchanged.

    Trained weights are stored in FP16, and fusing only multiplies each filter by a scalar. The runtime repeats that
    multiplication once, by constant folding.
    """
    half_weight = layer.unfused_weight.astype(np.float16)
    if half_weight.shape != layer.weight.shape:
        return layer.weight
    double_weight = half_weight.astype(np.float64)
    dot_product = (double_weight * layer.weight).sum((1, 2, 3), keepdims=True)
    squared_norm = (double_weight * double_weight).sum((1, 2, 3), keepdims=True)
    gain = (dot_product / np.where(squared_norm > 0, squared_norm, 1)).astype(np.float32)  # least squares
    if not np.allclose(half_weight * gain, layer.weight, rtol=1e-6, atol=0):
        return layer.weight
    float_weight = graph.add_node("Cast", f"{layer.name}.unfused", half_weight, to=TensorProto.FLOAT)
    return graph.add_node("Mul", f"{layer.name}.weight", float_weight, gain)
