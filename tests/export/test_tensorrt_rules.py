"""Each rule of the static TensorRT checker, against a small graph that violates it."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from edgeheads.export import tensorrt_rules
from edgeheads.export.tensorrt_rules import DEQUANTIZE, QUANTIZE, find_violations


class MutableGraph:
    """pixels -> Cast -> convolution -> residual block -> Concat -> convolution, in a mutable form."""

    def __init__(self):
        self.opsets, self.ir_version, self.external_tensor = {"": 17}, 8, None
        self.constants = {"one": np.float32(1), "two": np.float32(2), "zero": np.int8(0)}
        self.nodes = {"x": ["Cast", ["pixels"], {"to": TensorProto.FLOAT}]}
        skip = self.add_qdq_pair(self.add_conv("a", self.add_qdq_pair("x"), 3))
        self.nodes["sum"] = ["Add", [skip, self.add_conv("b", skip, 4)], {}]
        self.nodes["concatenated"] = ["Concat", [skip, self.add_qdq_pair("sum")], {"axis": 1}]
        self.add_conv("raw", self.add_qdq_pair("concatenated"), 8)

    def add_qdq_pair(self, name, scale="one", zero_point="zero", **attributes):
        self.nodes[f"{name}.q"] = [QUANTIZE, [name, scale, zero_point], attributes]
        self.nodes[f"{name}.dq"] = [DEQUANTIZE, [f"{name}.q", scale, zero_point], attributes]
        return f"{name}.dq"

    def add_conv(self, name, source, channels):
        self.constants |= {
            f"{name}.w": np.ones((4, channels, 1, 1), np.float32),
            f"{name}.bias": np.zeros(4, np.float32),
            f"{name}.scales": np.ones(4, np.float32),
            f"{name}.zeros": np.zeros(4, np.int8),
        }
        weight = self.add_qdq_pair(f"{name}.w", f"{name}.scales", f"{name}.zeros", axis=0)
        self.nodes[f"{name}.conv"] = ["Conv", [source, weight, f"{name}.bias"], {}]
        self.nodes[name] = ["Relu", [f"{name}.conv"], {}]
        return name

    def set_input(self, node, input_index, name):
        self.nodes[node][1][input_index] = name

    def add_constant(self, value):
        self.constants[name := f"constant{len(self.constants)}"] = np.asarray(value)
        return name

    def build_model(self):
        ordered = {}

        def visit_node(name):
            if name in self.nodes and name not in ordered:
                op_type, inputs, attributes = self.nodes[name]
                for source in inputs:
                    visit_node(source)
                ordered[name] = helper.make_node(op_type, inputs, [name], **attributes)

        visit_node("raw")
        constants = {name: numpy_helper.from_array(np.asarray(value), name) for name, value in self.constants.items()}
        if self.external_tensor:
            constants[self.external_tensor].data_location = TensorProto.EXTERNAL
        pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, 3, 4, 4])
        raw = helper.make_tensor_value_info("raw", TensorProto.FLOAT, None)
        graph = helper.make_graph(list(ordered.values()), "test", [pixels], [raw], list(constants.values()))
        opsets = [helper.make_opsetid(*entry) for entry in self.opsets.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=self.ir_version)


def transpose_before_cast(graph):
    graph.nodes["transposed"] = ["Transpose", ["pixels"], {"perm": [0, 1, 3, 2]}]
    graph.set_input("x", 0, "transposed")


def remove_zero_point(graph):
    graph.nodes["x.dq"][1].pop()


def quantize_bias(graph):
    graph.nodes["bias"] = [
        DEQUANTIZE,
        [graph.add_constant(np.zeros(4, np.int32)), "one", graph.add_constant(np.int32(0))],
        {},
    ]
    graph.set_input("a.conv", 2, "bias")


MUTATIONS = {
    "opset 20": ("versions", lambda graph: graph.opsets.update({"": 20})),
    "IR 10": ("versions", lambda graph: setattr(graph, "ir_version", 10)),
    "contrib operators": ("versions", lambda graph: graph.opsets.update({"com.microsoft": 1})),
    "external data": ("one file", lambda graph: setattr(graph, "external_tensor", "a.bias")),
    "uint8 inside": ("uint8", transpose_before_cast),
    "unsigned activation": (
        "signed",
        lambda graph: graph.add_qdq_pair("x", zero_point=graph.add_constant(np.uint8(0))),
    ),
    "missing zero point": ("zero point", remove_zero_point),
    "asymmetric": ("zero point", lambda graph: graph.add_qdq_pair("x", zero_point=graph.add_constant(np.int8(-128)))),
    "one zero for many scales": ("zero point", lambda graph: graph.add_qdq_pair("a.w", "a.scales", "zero", axis=0)),
    "zero scale": ("scale", lambda graph: graph.add_qdq_pair("x", graph.add_constant(np.float32(0)))),
    "negative scale": ("scale", lambda graph: graph.constants["b.scales"].put(2, -1)),
    "NaN scale": ("scale", lambda graph: graph.constants["b.scales"].put(0, np.nan)),
    "per-channel activation": (
        "per tensor",
        lambda graph: graph.add_qdq_pair(
            "x", graph.add_constant(np.ones(3, np.float32)), graph.add_constant(np.zeros(3, np.int8)), axis=1
        ),
    ),
    "per-tensor weight": ("weights", lambda graph: graph.add_qdq_pair("b.w")),
    "weight on axis 1": ("weights", lambda graph: graph.add_qdq_pair("b.w", "b.scales", "b.zeros", axis=1)),
    "weight on the default axis": ("weights", lambda graph: graph.add_qdq_pair("b.w", "b.scales", "b.zeros")),
    "float weight": ("weights", lambda graph: graph.set_input("b.conv", 1, "b.w")),
    "integer weight": (
        "weights",
        lambda graph: graph.set_input("b.w.dq", 0, graph.add_constant(np.ones((4, 4, 1, 1), np.int8))),
    ),
    "int32 bias": ("bias", quantize_bias),
    "float input": ("convolution input", lambda graph: graph.set_input("a.conv", 0, "x")),
    "float skip": ("residual", lambda graph: graph.set_input("sum", 0, "a")),
    "quantized branch": ("residual", lambda graph: graph.set_input("sum", 1, graph.add_qdq_pair("b"))),
    "Q/DQ before ReLU": ("activation", lambda graph: graph.set_input("a", 0, graph.add_qdq_pair("a.conv"))),
    "concat input's scale": ("concat", lambda graph: graph.add_qdq_pair("sum", "two")),
    "concat output's scale": ("concat", lambda graph: graph.add_qdq_pair("concatenated", "two")),
    "float concat input": ("concat", lambda graph: graph.set_input("concatenated", 1, "sum")),
}
# Some mutations necessarily violate a second rule.
SECONDARY_VIOLATIONS = {"external data": {"bias"}, "unsigned activation": {"uint8"}, "int32 bias": {"signed"}}


def test_unmodified_graph_has_no_violations():
    assert find_violations(MutableGraph().build_model()) == []


@pytest.mark.parametrize("case", MUTATIONS)
def test_violated_rule_is_reported(case):
    rule, mutate = MUTATIONS[case]
    graph = MutableGraph()
    mutate(graph)
    assert {line.split(":")[0] for line in find_violations(graph.build_model())} == {rule} | SECONDARY_VIOLATIONS.get(
        case, set()
    )


def test_every_rule_has_test_case():
    rules = tensorrt_rules._GENERAL_RULES | tensorrt_rules._INT8_RULES
    assert {rule.split(":")[0] for rule in rules} == {rule for rule, _ in MUTATIONS.values()}
