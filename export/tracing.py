"""Tracing of the fused network into a flat list of layers, from which every ONNX file is built."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import fx, nn

from edgeheads.model.artifacts import ONNX_INPUT_NAME
from edgeheads.model.blocks import Conv
from edgeheads.model.network import Network

FloatArray = NDArray[np.float32]
LayerKind = Literal["conv", "add", "concat", "upsample"]

_KINDS_BY_FUNCTION: dict[object, LayerKind] = {
    operator.add: "add",
    torch.cat: "concat",
    nn.functional.interpolate: "upsample",
}


@dataclass(frozen=True, eq=False)
class Layer:
    """One operation. The fields after `inputs` apply only to convolutions.

    Attributes:
        name: The name of the layer and of its output tensor.
        inputs: The names of its input tensors.
        weight: (out_channels, in_channels, kernel, kernel), with the batch norm folded in.
        bias: (out_channels,), with the batch norm folded in.
        unfused_weight: The weight as trained, before folding.
        negative_slope: That of the ReLU. None marks the output of a detection head, which has no activation.
    """

    kind: LayerKind
    name: str
    inputs: tuple[str, ...]
    weight: FloatArray = field(default_factory=lambda: np.empty(0, np.float32))
    bias: FloatArray = field(default_factory=lambda: np.empty(0, np.float32))
    unfused_weight: FloatArray = field(default_factory=lambda: np.empty(0, np.float32))
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    negative_slope: float | None = 0.0

    @property
    def is_output(self) -> bool:
        """Whether this is the last convolution of a detection head."""
        return self.negative_slope is None

    @property
    def conv_attributes(self) -> dict[str, list[int]]:
        """The attributes of the ONNX Conv node."""
        return {
            "kernel_shape": list(self.weight.shape[2:]),
            "strides": [self.stride] * 2,
            "pads": [self.padding] * 4,
            "dilations": [self.dilation] * 2,
        }


def get_output_layers(layers: list[Layer]) -> list[Layer]:
    """Return the output convolutions in the order of the output rows, finest level first."""
    return [layer for layer in reversed(layers) if layer.is_output]


def trace_layers(network: Network) -> list[Layer]:
    """Return the layers of `network` in execution order, with batch norms and the pixel scale folded in."""
    fused_network = network.fused()
    layers: list[Layer] = []
    tensor_names: dict[fx.Node, str] = {}
    for node in _ConvBlockTracer().trace(fused_network).nodes:
        inputs = tuple(tensor_names[source] for source in node.all_input_nodes if source in tensor_names)
        module = fused_network.get_submodule(str(node.target)) if node.op == "call_module" else None
        if isinstance(module, Conv | nn.Conv2d):
            unfused_module = network.get_submodule(str(node.target))
            conv_inputs = inputs if layers else (ONNX_INPUT_NAME,)
            layers.append(_create_conv_layer(node.name, conv_inputs, module, unfused_module))
        elif isinstance(module, nn.Identity):
            tensor_names[node] = inputs[0]
            continue
        elif not inputs or node.all_input_nodes[0].name in {layer.name for layer in get_output_layers(layers)}:
            continue  # each model builder adds its own layout changes before the first convolution and after the last
        else:
            layers.append(Layer(_KINDS_BY_FUNCTION[node.target], node.name, inputs))
        tensor_names[node] = node.name
    return layers


class _ConvBlockTracer(fx.Tracer):
    """Records each `Conv` block as a single node."""

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return isinstance(m, Conv) or super().is_leaf_module(m, module_qualified_name)


def _create_conv_layer(
    name: str, inputs: tuple[str, ...], module: Conv | nn.Conv2d, unfused_module: nn.Module
) -> Layer:
    conv, negative_slope = (module.conv, module.negative_slope) if isinstance(module, Conv) else (module, None)
    weight, bias = (parameter.numpy(force=True) for parameter in conv.parameters())
    return Layer(
        "conv",
        name,
        inputs,
        weight,
        bias,
        unfused_weight=next(unfused_module.parameters()).numpy(force=True),
        stride=conv.stride[0],
        padding=int(conv.padding[0]),
        dilation=conv.dilation[0],
        negative_slope=negative_slope,
    )
