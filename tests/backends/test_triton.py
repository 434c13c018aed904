"""Complete networks on the Triton kernel, the backend that replays them, and the GPU benchmark."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.backends.parity import assert_detections_match
from tests.kernels.triton_device import (
    DEVICE,
    ON_GPU,
    compute_relative_error,
    randomize_parameters,
    requires_gpu,
    torch,
)

# isort: split
from edgeheads import Detector, UnavailableError
from edgeheads.backends.registry import open_backend
from edgeheads.backends.triton import TritonBackend
from edgeheads.backends.triton_modules import convert_to_triton
from edgeheads.diagnostics.benchmark import create_sample_frame
from edgeheads.inference.predictor import Predictor
from edgeheads.model.architecture import NANO, Level, Stage
from edgeheads.model.artifacts import resolve_model_directory
from edgeheads.model.network import Network, load_network

ROOT = Path(__file__).parents[2]
TINY = replace(
    NANO,
    stages=(Stage(64, 0), Stage(32, 1, 2, 16, 48), Stage(32, 0), Stage(32, 0)),
    levels=(Level(16, 16, 16, tap=16, up=16, subcells=2), Level(32, 16, 0)),
)


@pytest.mark.parametrize(
    "architecture", [TINY, replace(TINY, stem="darknet", activation="leaky", head_kernel=3, mdc=False)]
)
def test_every_block_type_matches_reference(architecture):
    torch.manual_seed(0)
    network = randomize_parameters(Network(architecture))
    pixels = torch.randint(256, (1, 32, 32, 3), dtype=torch.uint8)
    raw = convert_to_triton(network, DEVICE)(pixels.to(DEVICE))
    assert compute_relative_error(raw, network.double()(pixels)) < 4e-3


def test_nano_detections_match_reference():
    reference, network = (
        open_backend("nano", "reference"),
        convert_to_triton(load_network(resolve_model_directory("nano")), DEVICE),
    )

    def run_on_triton(pixels):
        return network(torch.from_numpy(pixels).to(DEVICE)).float().cpu().numpy()

    run_on_triton.manifest, run_on_triton.max_batch_size = reference.manifest, 1
    image = create_sample_frame(256, 256)[:128, :128]
    actual, expected = (Predictor(backend, 128).predict([image], 0.1)[0] for backend in (run_on_triton, reference))
    assert_detections_match(actual, expected, 0.1)


@pytest.mark.skipif(ON_GPU, reason="the backend works here")
def test_missing_gpu_raises_unavailable_error():
    with pytest.raises(UnavailableError, match="triton backend needs a.* GPU"):
        Detector(backend="triton")


def test_backend_supports_only_fp16():
    with pytest.raises(UnavailableError, match="runs fp16, not int8"):
        Detector(backend="triton", precision="int8")


@requires_gpu
def test_backend_detections_match_reference():
    frame = create_sample_frame()
    assert_detections_match(Detector(backend="triton")(frame, 0.1), Detector(backend="reference")(frame, 0.1), 0.1)


@requires_gpu
def test_output_is_identical_across_threads_and_graph_evictions(monkeypatch):
    monkeypatch.setattr(TritonBackend, "max_cached_shapes", 3)
    backends, rng = [open_backend("nano", "triton") for _ in range(2)], np.random.default_rng(0)
    inputs = [rng.integers(256, size=(1 + i % 2, 64, 32 * (1 + i % 5), 3), dtype=np.uint8) for i in range(10)]
    expected = [backends[0](pixels) for pixels in inputs]
    order = rng.integers(len(inputs), size=60)
    with ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(lambda call_index: backends[call_index % 2](inputs[order[call_index]]), range(len(order)))
        )
    for index, raw in zip(order, results, strict=True):
        np.testing.assert_array_equal(raw, expected[index])


def test_gpu_benchmark_runs_in_small_mode():
    command = [sys.executable, ROOT / "benchmarks" / "gpu.py", "--small"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.index("Parity") < output.index("| nano 1x3x5") < output.index("| nano at")
