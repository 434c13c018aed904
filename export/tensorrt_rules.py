"""A static check of TensorRT's requirements on an ONNX model. TensorRT's own parser needs a GPU.

If a rule on types is violated, the parser rejects the file. If a rule on Q/DQ placement is violated, the engine
builds, and silently runs the affected layers in floating point.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, numpy_helper
from onnx.external_data_helper import uses_external_data

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
_ACTIVATIONS = ("Relu", "LeakyRelu")
_FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16)
_MAX_OPSET, _MAX_IR_VERSION = 17, 9
_MAX_REPORTED_LOCATIONS = 3


def find_violations(model: onnx.ModelProto) -> list[str]:
    """Check `model` against TensorRT's rules. The Q/DQ rules apply only if it has a Q or DQ node.

    Returns:
        One "rule: requirement (locations)" string for each violated rule.
    """
    graph = _GraphIndex(model)
    rules = _GENERAL_RULES | (_INT8_RULES if graph.find_nodes(QUANTIZE, DEQUANTIZE) else {})
    return [
        f"{rule} ({', '.join(locations[:_MAX_REPORTED_LOCATIONS])})"
        for rule, find_locations in rules.items()
        if (locations := list(find_locations(graph)))
    ]


class _GraphIndex:
    """The type, constant value, producer and consumers of each tensor."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        graph = onnx.shape_inference.infer_shapes(model).graph
        values = (*graph.input, *graph.value_info, *graph.output)
        self.types = {value.name: value.type.tensor_type.elem_type for value in values}
        self.types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
        self.constants = {tensor.name: tensor for tensor in graph.initializer if not uses_external_data(tensor)}
        self.producers = {name: node for node in graph.node for name in node.output}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.consumers[name].append(node)

    def find_nodes(self, *op_types: str) -> list[NodeProto]:
        return [node for node in self.model.graph.node if node.op_type in op_types]

    def get_constant(self, node: NodeProto, input_index: int) -> NDArray | None:
        """Return the value of an input of `node`, or None if it is absent or not constant."""
        name = node.input[input_index] if input_index < len(node.input) else ""
        return numpy_helper.to_array(self.constants[name]) if name in self.constants else None

    def get_producer(self, node: NodeProto | None, input_index: int, *op_types: str) -> NodeProto | None:
        """Return the producer of an input of `node`, or None if it is not one of `op_types`."""
        producer = self.producers.get(node.input[input_index]) if node else None
        return producer if producer and producer.op_type in op_types else None

    def get_quantize_node(self, node: NodeProto, input_index: int) -> NodeProto | None:
        """Return the Q node if an input of `node` comes from a Q/DQ pair, and otherwise None."""
        return self.get_producer(self.get_producer(node, input_index, DEQUANTIZE), 0, QUANTIZE)

    def quantizes_constant(self, node: NodeProto) -> bool:
        """Return whether a Q or DQ node applies to a weight or bias."""
        return (self.get_producer(node, 0, QUANTIZE) or node).input[0] in self.constants


def _find_unsupported_versions(graph: _GraphIndex) -> Iterator[str]:
    if graph.model.ir_version > _MAX_IR_VERSION:
        yield f"IR {graph.model.ir_version}"
    for opset in graph.model.opset_import:
        if opset.domain or opset.version > _MAX_OPSET:
            yield f"{opset.domain or 'opset'} {opset.version}"


def _find_external_tensors(graph: _GraphIndex) -> Iterator[str]:
    return (tensor.name for tensor in graph.model.graph.initializer if uses_external_data(tensor))


def _find_internal_uint8_tensors(graph: _GraphIndex) -> Iterator[str]:
    input_names = {value.name for value in graph.model.graph.input}
    output_names = {value.name for value in graph.model.graph.output}
    for name, dtype in graph.types.items():
        if dtype == TensorProto.UINT8:
            consumers = graph.consumers[name]
            is_cast_input = name in input_names and all(node.op_type == "Cast" for node in consumers)
            is_cast_output = name in output_names and graph.producers[name].op_type == "Cast" and not consumers
            if not (is_cast_input or is_cast_output):
                yield name


def _find_non_int8_quantization(graph: _GraphIndex) -> Iterator[str]:
    for node in graph.find_nodes(QUANTIZE, DEQUANTIZE):
        if graph.types.get(node.output[0] if node.op_type == QUANTIZE else node.input[0]) != TensorProto.INT8:
            yield node.output[0]


def _find_invalid_zero_points(graph: _GraphIndex) -> Iterator[str]:
    for node in graph.find_nodes(QUANTIZE, DEQUANTIZE):
        scale, zero_point = graph.get_constant(node, 1), graph.get_constant(node, 2)
        if zero_point is None or zero_point.any() or (scale is not None and zero_point.size != scale.size):
            yield node.output[0]


def _find_invalid_scales(graph: _GraphIndex) -> Iterator[str]:
    for node in graph.find_nodes(QUANTIZE, DEQUANTIZE):
        scale = graph.get_constant(node, 1)
        if scale is None or not ((scale > 0) & (scale < float("inf"))).all():
            yield node.output[0]


def _find_per_channel_activations(graph: _GraphIndex) -> Iterator[str]:
    for node in graph.find_nodes(QUANTIZE, DEQUANTIZE):
        scale = graph.get_constant(node, 1)
        if scale is not None and scale.size != 1 and not graph.quantizes_constant(node):
            yield node.output[0]


def _find_invalid_weights(graph: _GraphIndex) -> Iterator[str]:
    for conv in graph.find_nodes("Conv"):
        dequantize, quantize = graph.get_producer(conv, 1, DEQUANTIZE), graph.get_quantize_node(conv, 1)
        weight = graph.get_constant(quantize, 0) if quantize else None
        if not (quantize and dequantize and weight is not None):
            yield conv.output[0]
            continue
        for node in (quantize, dequantize):
            scale = graph.get_constant(node, 1)
            axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 1)
            if axis != 0 or scale is None or scale.shape != weight.shape[:1]:
                yield node.output[0]


def _find_invalid_biases(graph: _GraphIndex) -> Iterator[str]:
    for conv in graph.find_nodes("Conv"):
        for name in conv.input[2:]:
            if name and (name not in graph.constants or graph.types[name] not in _FLOAT_TYPES):
                yield conv.output[0]


def _find_unquantized_conv_inputs(graph: _GraphIndex) -> Iterator[str]:
    return (conv.output[0] for conv in graph.find_nodes("Conv") if not graph.get_quantize_node(conv, 0))


def _find_unfusable_residuals(graph: _GraphIndex) -> Iterator[str]:
    for node in graph.find_nodes("Add"):
        skip_indices = [index for index in (0, 1) if graph.get_producer(node, index, DEQUANTIZE)]
        if not any(graph.get_producer(node, 1 - index, "Conv", *_ACTIVATIONS) for index in skip_indices):
            yield node.output[0]


def _find_unfusable_activations(graph: _GraphIndex) -> Iterator[str]:
    for node in graph.find_nodes(*_ACTIVATIONS):
        if graph.get_producer(graph.get_quantize_node(node, 0), 0, "Conv"):
            yield node.output[0]


def _find_mismatched_concat_scales(graph: _GraphIndex) -> Iterator[str]:
    for node in graph.find_nodes("Concat"):
        neighbors = [graph.get_producer(node, index, DEQUANTIZE) for index in range(len(node.input))]
        neighbors += [user if user.op_type == QUANTIZE else None for user in graph.consumers[node.output[0]]]
        if any(neighbors):  # the Concat of the floating-point output rows has none
            scales = [graph.get_constant(neighbor, 1) if neighbor else None for neighbor in neighbors]
            distinct_scales = {None if scale is None else scale.tobytes() for scale in scales}
            if None in distinct_scales or len(distinct_scales) > 1:
                yield node.output[0]


_Rules = dict[str, Callable[[_GraphIndex], Iterator[str]]]
_GENERAL_RULES: _Rules = {
    f"versions: standard operators up to opset {_MAX_OPSET}, and IR up to {_MAX_IR_VERSION}": (
        _find_unsupported_versions
    ),
    "one file: no external data": _find_external_tensors,
    "uint8: only as the network's input or output, next to a Cast": _find_internal_uint8_tensors,
}
_INT8_RULES: _Rules = {
    "signed: quantized values are int8": _find_non_int8_quantization,
    "zero point: present, and 0 for each scale": _find_invalid_zero_points,
    "scale: constant, finite and positive": _find_invalid_scales,
    "per tensor: an activation has one scale": _find_per_channel_activations,
    "weights: float constants followed by Q/DQ, with a scale for each filter on axis 0": _find_invalid_weights,
    "bias: a float constant": _find_invalid_biases,
    "convolution input: comes from Q/DQ": _find_unquantized_conv_inputs,
    "residual: an Add has Q/DQ on its skip input, and none on its branch": _find_unfusable_residuals,
    "activation: no Q/DQ between it and its convolution": _find_unfusable_activations,
    "concat: inputs and output have the same scale": _find_mismatched_concat_scales,
}
