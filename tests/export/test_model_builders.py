"""The exported models against the PyTorch reference, on a tiny network of each architecture variant."""

import json
import platform
import shutil
import subprocess
import sys
from dataclasses import replace
from operator import itemgetter

import numpy as np
import onnx
import pytest
import torch

from edgeheads.backends.ort_session import create_cpu_session
from edgeheads.export.calibration import collect_activation_statistics
from edgeheads.export.float_model import build_float_model
from edgeheads.export.ort_int8 import build_ort_int8_model
from edgeheads.export.quantization import quantize_weight
from edgeheads.export.tensorrt_int8 import build_tensorrt_int8_model
from edgeheads.export.tensorrt_rules import find_violations
from edgeheads.export.tracing import trace_layers
from edgeheads.imaging import read_image
from edgeheads.inference.letterbox import letterbox
from edgeheads.model.architecture import Architecture, Level, Stage
from edgeheads.model.artifacts import ONNX_METADATA_KEY
from edgeheads.model.manifest import Manifest
from edgeheads.model.network import Network
from edgeheads.model.priors import generate_priors
from edgeheads.samples import PORTRAIT

TINY = Architecture(
    stages=(Stage(16, 1), Stage(16, 2, 2, 16, 32), Stage(32, 1, 1, 16, 32), Stage(32, 1)),
    levels=(Level(8, 16, 16, tap=32, up=16, subcells=2), Level(16, 16, 16, tap=16, up=16), Level(32, 32, 0)),
)
VARIANTS = {
    "patch stem": TINY,
    "as in the paper": replace(
        TINY,
        stages=(Stage(64, 1), *TINY.stages[1:]),
        stem="darknet",
        activation="leaky",
        anchors_per_level=3,
        head_kernel=3,
    ),
    "no dense or MDC, four scales": replace(TINY, dense=False, mdc=False).with_fourth_scale(),
}
IMAGE = letterbox(read_image(PORTRAIT), 160)[0]
BATCH = np.stack([IMAGE[:96], IMAGE[64:]])


class ExportedNetwork:
    def __init__(self, architecture, half=True, modify_network=lambda network: None):
        torch.manual_seed(0)
        self.network = Network(architecture)
        for module in self.network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                # Unequal scales test the per-channel quantization. Mostly active units keep a random network stable.
                module.momentum = 1.0
                torch.nn.init.uniform_(module.weight, 0.3, 1.5)
                module.bias.data = module.weight.data * (0.7 + torch.rand_like(module.weight))
            elif isinstance(module, torch.nn.Conv2d) and module.bias is not None:
                torch.nn.init.normal_(module.weight, std=0.05)
                torch.nn.init.zeros_(module.bias)  # an untrained score is below the range that INT8 represents
        modify_network(self.network)
        if half:
            self.network.half().float()
        with torch.no_grad():
            self.network(torch.tensor(np.stack([IMAGE, IMAGE[::-1]])))
            self.expected = self.network.eval()(torch.tensor(BATCH)).numpy()
        anchors = tuple((6.0 + 5 * i, 8.0 + 6 * i) for i in range(architecture.anchor_count))
        self.manifest = Manifest(architecture, anchors)
        layers = trace_layers(self.network)
        statistics = collect_activation_statistics(layers, self.manifest, BATCH)
        self.models = {
            "fp32": build_float_model(layers, self.manifest),
            "fp16": build_float_model(layers, self.manifest, half=True),
            "int8": build_ort_int8_model(layers, self.manifest, statistics),
            "tensorrt": build_tensorrt_int8_model(layers, self.manifest, statistics),
        }

    def run_model(self, name):
        return create_cpu_session(self.models[name]).run(["raw"], {"pixels": BATCH})[0]

    def compute_relative_error(self, name):
        """Return the RMS error divided by the standard deviation of the reference output."""
        raw = self.run_model(name)
        assert (raw.shape, raw.dtype) == (self.expected.shape, np.float32)
        return np.sqrt(np.mean((raw - self.expected) ** 2)) / self.expected.std((0, 1)).mean()


@pytest.fixture(scope="module", params=VARIANTS)
def exported(request):
    return ExportedNetwork(VARIANTS[request.param])


@pytest.mark.parametrize(("name", "limit"), [("fp32", 1e-4), ("fp16", 0.02), ("int8", 0.13), ("tensorrt", 0.13)])
def test_output_matches_reference(exported, name, limit):
    assert exported.compute_relative_error(name) < limit


def test_gpu_models_satisfy_tensorrt_rules(exported):
    assert [find_violations(exported.models[name]) for name in ("fp16", "tensorrt")] == [[], []]
    assert find_violations(exported.models["int8"])


def test_cpu_model_is_quantized_from_input_to_outputs(exported, tmp_path):
    create_cpu_session(exported.models["int8"], tmp_path / "optimized.onnx")
    op_types = [node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node]
    assert op_types.count("QLinearConv") == sum(
        isinstance(module, torch.nn.Conv2d) for module in exported.network.modules()
    )
    assert op_types.count("DequantizeLinear") == len(exported.manifest.architecture.levels)
    assert not {"Transpose", "Conv", "Cast", "QLinearConcat", "Resize"} & set(op_types)


def test_metadata_is_sufficient_to_decode_output(exported):
    for model in exported.models.values():
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        assert Manifest.from_json(metadata[ONNX_METADATA_KEY], "metadata") == exported.manifest
        assert (
            "BGR" in metadata["input"]
            and "sigmoid" in metadata["decoding"]
            and "0.25 * tx * aw" in metadata["decoding"]
        )
    height, width = BATCH.shape[1:3]
    described_priors = [
        ((column + (sub_column + 0.5) / subcells) * stride, (row + (sub_row + 0.5) / subcells) * stride, *anchor)
        for stride, subcells, anchors in map(
            itemgetter("stride", "subcells", "anchors"), json.loads(metadata["levels"])
        )
        for row, column, sub_row, sub_column in np.ndindex(height // stride, width // stride, subcells, subcells)
        for anchor in anchors
    ]
    manifest = exported.manifest
    np.testing.assert_allclose(
        described_priors, generate_priors(manifest.architecture, manifest.anchors, height, width)
    )


def test_fp32_weights_are_compacted_only_if_lossless():
    stored_in_half, stored_in_full = ExportedNetwork(TINY), ExportedNetwork(TINY, half=False)
    assert stored_in_half.models["fp32"].ByteSize() < 0.7 * stored_in_full.models["fp32"].ByteSize()
    assert stored_in_full.compute_relative_error("fp32") < 1e-4


def test_dead_filters_and_channels_are_quantized():
    def deactivate_channels(network):
        network.top.conv.weight.data[:4] = 0
        network.top.norm.bias.data[:2] = 0
        network.stages[1].down.norm.bias.data[:3] = -100
        network.ups[0].norm.bias.data[:] = -100

    exported = ExportedNetwork(TINY, modify_network=deactivate_channels)
    assert find_violations(exported.models["tensorrt"]) == []
    assert exported.compute_relative_error("fp32") < 1e-4
    assert max(exported.compute_relative_error("int8"), exported.compute_relative_error("tensorrt")) < 0.2


@pytest.mark.parametrize("name", ["int8", "tensorrt"])
def test_low_range_stem_keeps_precision_in_high_range_residual_chain(name):
    def scale_down_stem(network):
        for parameter in network.stages[0].down.norm.parameters():
            parameter.data /= 16

    assert ExportedNetwork(TINY, modify_network=scale_down_stem).compute_relative_error(name) < 0.13


@pytest.mark.parametrize("shape", [(64, 32, 3, 3), (64, 3, 4, 4), (64, 3, 3, 3), (64, 16, 1, 1)])
def test_adjacent_weight_pairs_cannot_overflow_16_bits(shape):
    weight = np.random.default_rng(0).normal(0.5, 1, shape).astype(np.float32)
    weight[0], weight[1] = 1, -1
    integers, scale = quantize_weight(weight, np.zeros(len(weight), np.float32))
    filters = integers.transpose(0, 2, 3, 1).reshape(len(weight), -1).astype(int)
    assert 255 * np.abs(filters[:, :-1:2] + filters[:, 1::2]).max() < 2**15
    error = integers - weight / scale[:, None, None, None]
    assert np.abs(error).max() < 1 and np.abs(error.sum((2, 3))).max() < 0.501
    assert np.abs(filters).max() > 90  # more than seven bits are in use


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user on x86-64"
)
def test_int8_does_not_saturate_without_vnni(tmp_path):
    def set_equal_weights(network):  # equal weights on bright pixels are the worst case
        network.first_conv.weight.data[:8] = 0.1

    exported = ExportedNetwork(TINY, modify_network=set_equal_weights)
    onnx.save(exported.models["int8"], tmp_path / "int8.onnx")
    np.save(tmp_path / "batch.npy", BATCH)
    script = (
        "import os; os.environ['ORT_DISABLE_TELEMETRY'] = '1'; import numpy, onnxruntime;"
        "session = onnxruntime.InferenceSession('int8.onnx', providers=['CPUExecutionProvider']);"
        "numpy.save('raw.npy', session.run(None, {'pixels': numpy.load('batch.npy')})[0])"
    )
    subprocess.run(["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "raw.npy"), exported.run_model("int8"), atol=1e-4)
