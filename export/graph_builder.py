"""Assembly of an ONNX model with the input, output and metadata that all exported files have in common."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from edgeheads.inference.letterbox import PAD_VALUE
from edgeheads.model.artifacts import ONNX_INPUT_NAME, ONNX_METADATA_KEY, ONNX_OUTPUT_NAME
from edgeheads.model.box_coder import BOX_GAIN, MAX_LOG_SIZE_RATIO, OUTPUT_COLUMNS
from edgeheads.model.manifest import Manifest
from edgeheads.model.priors import ALIGNMENT

OPSET, IR_VERSION = 17, 8  # supported by JetPack 6.0's TensorRT 8.6 and ONNX Runtime 1.17


class GraphBuilder:
    """Collects the nodes of a graph in execution order, and their initializers."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []

    def add_node(self, op_type: str, name: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Append a node with one output.

        Args:
            op_type: The ONNX operator.
            name: The name of both the node and its output.
            *inputs: Tensor names or constants. A constant is an array, or a list that is stored as int64.
            **attributes: The node's attributes, and optionally its `domain`.

        Returns:
            `name`.
        """
        input_names = [
            value if isinstance(value, str) else self._add_initializer(f"{name}.{index}", value)
            for index, value in enumerate(inputs)
        ]
        self._nodes.append(helper.make_node(op_type, input_names, [name], name, **attributes))
        return name

    def flatten_output(self, name: str) -> str:
        """Reshape a detection head's channels-last map to (batch, priors, 5), and return the result's name."""
        return self.add_node("Reshape", f"{name}.rows", name, [0, -1, OUTPUT_COLUMNS])

    def build_model(self, manifest: Manifest, precision: str) -> onnx.ModelProto:
        """Return the model, with `manifest`, `precision` and usage instructions in its metadata."""
        usage = _describe_usage(manifest)
        input_info = helper.make_tensor_value_info(
            ONNX_INPUT_NAME, TensorProto.UINT8, ["batch", "height", "width", 3], usage["input"]
        )
        output_info = helper.make_tensor_value_info(
            ONNX_OUTPUT_NAME, TensorProto.FLOAT, ["batch", "priors", OUTPUT_COLUMNS], usage["output"]
        )
        domains = sorted({node.domain for node in self._nodes})
        model = helper.make_model(
            helper.make_graph(self._nodes, "edgeheads", [input_info], [output_info], self._initializers),
            opset_imports=[helper.make_opsetid(domain, 1 if domain else OPSET) for domain in domains],
            ir_version=IR_VERSION,
            producer_name="edgeheads",
            doc_string="Finds human heads. The metadata describes the input, the output and its decoding.",
        )
        helper.set_model_props(model, {ONNX_METADATA_KEY: manifest.to_json(), "precision": precision, **usage})
        return model

    def _add_initializer(self, name: str, value: ArrayLike) -> str:
        array = np.asarray(value, np.int64 if isinstance(value, list) else None)
        self._initializers.append(numpy_helper.from_array(array, name))
        return name


def _describe_usage(manifest: Manifest) -> dict[str, str]:
    """Return the metadata that is needed to use the file without edgeheads. Its text is part of the file format."""
    anchor_count = manifest.architecture.anchors_per_level
    levels = [
        {
            "stride": level.stride,
            "subcells": level.subcells,
            "anchors": manifest.anchors[index * anchor_count : (index + 1) * anchor_count],
        }
        for index, level in enumerate(manifest.architecture.levels)
    ]
    bounds = f"{-MAX_LOG_SIZE_RATIO}, {MAX_LOG_SIZE_RATIO}"
    return {
        "input": f"{ONNX_INPUT_NAME}: uint8 (batch, height, width, 3), BGR, not normalized. Resize the long side to "
        f"{manifest.size}, then pad the right and bottom with {PAD_VALUE} to multiples of {ALIGNMENT}.",
        "output": f"{ONNX_OUTPUT_NAME}: float32 (batch, priors, 5), rows of tx, ty, tw, th and a logit, ordered by "
        "level (as in 'levels'), row, column, sub_row, sub_column and anchor. A level has height / stride rows, "
        "width / stride columns, and subcells sub-rows and sub-columns.",
        "levels": json.dumps(levels),
        "decoding": "In input pixels, for an anchor (aw, ah): "
        f"centre x = (column + (sub_column + 0.5) / subcells) * stride + {BOX_GAIN} * tx * aw; "
        f"centre y = (row + (sub_row + 0.5) / subcells) * stride + {BOX_GAIN} * ty * ah; "
        f"width = aw * exp(clip({BOX_GAIN} * tw, {bounds})); height = ah * exp(clip({BOX_GAIN} * th, {bounds})); "
        f"score = sigmoid(logit). Keep scores from {manifest.conf:g}, then apply NMS at IoU {manifest.iou:g}.",
    }
