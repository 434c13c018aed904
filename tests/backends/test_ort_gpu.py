"""The cuda and tensorrt backends, on a fake of the GPU build of ONNX Runtime that computes on the CPU."""

import logging
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pytest

from edgeheads import Detector, InputError, UnavailableError
from edgeheads.backends import ort_gpu, ort_session, registry
from edgeheads.backends.base import BackendOptions
from edgeheads.backends.registry import open_backend
from edgeheads.diagnostics.benchmark import create_sample_frame
from edgeheads.environment import cuda
from edgeheads.environment.dependencies import import_onnxruntime
from edgeheads.model.artifacts import resolve_model_directory
from tests.backends.parity import assert_detections_match

REAL_RUNTIME = import_onnxruntime()
CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
NANO = resolve_model_directory("nano")


class FakeRuntime:
    """As in ONNX Runtime, a provider that fails to load is dropped, and engines are files in a directory."""

    __version__ = "1.20.0"
    SessionOptions, GraphOptimizationLevel = REAL_RUNTIME.SessionOptions, REAL_RUNTIME.GraphOptimizationLevel

    def __init__(self):
        self.available_providers, self.broken_providers, self.build_count, self.sessions = (
            [TENSORRT, CUDA, CPU],
            set(),
            0,
            [],
        )
        self.build_error, self.cpu_session_count = None, 0
        self.OrtValue = SimpleNamespace(ortvalue_from_shape_and_type=self._allocate)

    def get_available_providers(self):
        return self.available_providers

    def _allocate(self, shape, dtype, device, index):
        assert (dtype, device, index) == (np.uint8, "cuda", 0)
        return REAL_RUNTIME.OrtValue.ortvalue_from_shape_and_type(shape, dtype)

    def InferenceSession(self, model, options, providers, enable_fallback=1):
        if providers == [CPU]:
            self.cpu_session_count += 1
            return REAL_RUNTIME.InferenceSession(model, options, providers=providers)
        ((provider, provider_options),) = providers
        assert options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1" and not enable_fallback
        if provider == TENSORRT and provider not in self.broken_providers:
            engine = Path(provider_options["trt_engine_cache_path"], "graph.engine")
            if not engine.exists():
                engine.write_text("partial")
                if self.build_error:
                    raise self.build_error
                engine.write_text("complete")
                self.build_count += 1
            elif engine.read_text() != "complete":
                raise RuntimeError("could not deserialize the engine")
        self.sessions.append(
            FakeSession(model, provider_options, [CPU] if provider in self.broken_providers else [provider, CPU])
        )
        return self.sessions[-1]


class FakeSession:
    def __init__(self, model, provider_options, providers):
        options = REAL_RUNTIME.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.real = REAL_RUNTIME.InferenceSession(model, options, providers=[CPU])
        self.provider_options, self.is_fallback_enabled, self.binding_count = provider_options, True, 0
        self.get_providers = lambda: providers

    def disable_fallback(self):
        self.is_fallback_enabled = False

    def io_binding(self):
        self.binding_count += 1
        real = self.real.io_binding()
        binding = SimpleNamespace(real=real, synchronize_inputs=real.synchronize_inputs)
        binding.bind_output = lambda name, device, index: real.bind_output(name)
        binding.copy_outputs_to_cpu = lambda: [output.copy() for output in real.copy_outputs_to_cpu()]

        def bind_input(name, value):
            binding.shape = value.shape()
            real.bind_ortvalue_input(name, value)

        binding.bind_ortvalue_input = bind_input
        return binding

    def run_with_iobinding(self, binding):
        if "trt_profile_min_shapes" in self.provider_options:
            low, high = (self.get_profile_shape(name) for name in ("min", "max"))
            assert (low <= binding.shape).all() and (binding.shape <= high).all(), "outside the engine's profile"
        self.real.run_with_iobinding(binding.real)

    def get_profile_shape(self, name):
        return np.array(self.provider_options[f"trt_profile_{name}_shapes"].removeprefix("pixels:").split("x"), int)


@pytest.fixture
def runtime(monkeypatch, tmp_path):
    fake = FakeRuntime()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for module in (ort_gpu, ort_session):
        monkeypatch.setattr(module, "import_onnxruntime", lambda: fake)
    monkeypatch.setattr(registry, "has_gpu", lambda: True)
    monkeypatch.setattr(registry, "GPU_BACKENDS", ("tensorrt", "cuda"))
    monkeypatch.setattr(cuda, "get_default_gpu", lambda: cuda.Gpu("Orin", "8.7", "12.6"))
    monkeypatch.setattr(cuda, "find_tensorrt_versions", lambda: ("10.3.0",))
    return fake


def list_engines(tmp_path):
    return sorted((tmp_path / "cache" / "edgeheads" / "tensorrt").glob("*"))


@pytest.mark.parametrize("name", ["cuda", "tensorrt"])
@pytest.mark.parametrize("model", [NANO, NANO / "fp16.onnx"], ids=["directory", "file"])
def test_detections_match_cpu_backend(runtime, name, model):
    frame = create_sample_frame()
    detector = Detector(model, name)
    assert runtime.cpu_session_count == 0
    assert_detections_match(detector(frame, 0.1), Detector(backend="cpu", precision="fp32")(frame, 0.1), 0.1)
    assert (detector.backend, detector.precision) == (name, "fp16")
    detector(frame)
    assert {(session.is_fallback_enabled, session.binding_count) for session in runtime.sessions} == {(False, 1)}


def test_concurrent_calls_are_isolated_and_evicted_sessions_are_reused(runtime, monkeypatch):
    monkeypatch.setattr(ort_gpu.CudaBackend, "max_cached_shapes", 3)
    backend, rng = open_backend("nano", "cuda", BackendOptions("fp32")), np.random.default_rng(0)
    inputs = [rng.integers(256, size=(1, 32, 32 * (1 + i // 4 % 5), 3), dtype=np.uint8) for i in range(40)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(backend, inputs))
    cpu = open_backend("nano", "cpu", BackendOptions("fp32", threads=1))
    for pixels, raw in zip(inputs, results, strict=True):
        np.testing.assert_allclose(raw, cpu(pixels), atol=1e-3)
    assert len(runtime.sessions) == 3


def test_one_logged_build_covers_all_aspect_ratios_and_restarts(runtime, caplog):
    detector = Detector(backend="tensorrt")
    assert "building a TensorRT engine for fp16 at sizes up to 640 on Orin" in caplog.text
    for height, width in ((1920, 1080), (480, 640), (20, 2000), (2160, 3840)):
        detector.prepare(height, width)
    provider_options = runtime.sessions[0].provider_options
    assert (provider_options["trt_fp16_enable"], provider_options["trt_int8_enable"]) == ("True", "False")
    assert provider_options["trt_profile_opt_shapes"] == "pixels:1x384x640x3"
    caplog.clear()
    Detector(backend="tensorrt")
    assert runtime.build_count == 1 and not caplog.text


@pytest.mark.parametrize("size", [64, 704])
def test_requested_size_builds_one_engine(runtime, size):
    detector = Detector(backend="tensorrt", size=size)
    for height, width in ((720, 1280), (1280, 720), (500, 500)):
        detector.prepare(height, width)
    assert runtime.build_count == 1


def test_increased_size_replaces_engine(runtime):
    detector = Detector(backend="tensorrt", size=320)
    detector.size = 352
    for height, width in ((360, 640), (640, 360)):
        detector.prepare(height, width)
    assert runtime.build_count == 2


def test_engine_profile_covers_max_batch_size(runtime):
    backend = open_backend("nano", "tensorrt", BackendOptions(input_size=64, max_batch_size=2))
    assert len(backend(np.zeros((2, 64, 64, 3), np.uint8))) == 2
    with pytest.raises(InputError, match="batch size 3 exceeds the engine's max_batch_size of 2"):
        backend(np.zeros((3, 64, 64, 3), np.uint8))
    assert runtime.build_count == 1


def test_close_releases_sessions(runtime):
    backend = open_backend("nano", "cuda", BackendOptions(input_size=64))
    session_reference = weakref.ref(runtime.sessions.pop())
    assert session_reference() is not None
    backend.close()
    assert session_reference() is None


def test_engine_cache_is_keyed_by_model_versions_and_gpu(runtime, monkeypatch, tmp_path):
    model = Path(shutil.copytree(NANO, tmp_path / "model"))
    changes = [
        lambda: None,
        lambda: monkeypatch.setattr(cuda, "find_tensorrt_versions", lambda: ("10.7.0",)),
        lambda: monkeypatch.setattr(runtime, "__version__", "1.23.0"),
        lambda: monkeypatch.setattr(cuda, "get_default_gpu", lambda: cuda.Gpu("Thor", "11.0", "12.6")),
        lambda: shutil.copy(model / "fp32.onnx", model / "fp16.onnx"),
    ]
    for build_count, change in enumerate(changes, 1):
        change()
        Detector(model, "tensorrt")
        assert runtime.build_count == len(list_engines(tmp_path)) == build_count


def test_int8_loads_jetson_file(runtime, tmp_path):
    model = Path(shutil.copytree(NANO, tmp_path / "model", ignore=shutil.ignore_patterns("jetson*", "fp16*")))
    with pytest.raises(UnavailableError, match="jetson-int8.onnx is missing: edgeheads export --target jetson"):
        Detector(model, "tensorrt", "int8")
    shutil.copy(model / "fp32.onnx", model / "jetson-int8.onnx")
    assert Detector(model, "tensorrt", "int8").precision == "int8"
    assert runtime.sessions[0].provider_options["trt_int8_enable"] == "True"


def test_corrupt_engine_is_rebuilt(runtime, tmp_path, caplog):
    Detector(backend="tensorrt")
    list_engines(tmp_path)[0].write_text("corrupt")
    Detector(backend="tensorrt")
    assert "will be rebuilt" in caplog.text
    assert [ZipFile(path).read("graph.engine") for path in list_engines(tmp_path)] == [b"complete"]


def test_failed_build_caches_nothing_and_reports_root_cause(runtime, tmp_path):
    runtime.build_error = RuntimeError("Conflicting session configuration")
    runtime.build_error.__cause__ = RuntimeError("out of\nmemory")
    with pytest.raises(UnavailableError, match=r"tensorrt backend cannot run \(out of memory\)"):
        Detector(backend="tensorrt")
    assert not list_engines(tmp_path)


def test_unwritable_cache_warns_once(runtime, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file where the directory would be")
    Detector(backend="tensorrt").prepare(480, 640)
    assert runtime.build_count == caplog.text.count("set XDG_CACHE_HOME") == 1 < len(runtime.sessions)


@pytest.mark.parametrize(("name", "provider"), [("cuda", CUDA), ("tensorrt", TENSORRT)])
def test_explicit_backend_never_falls_back(runtime, monkeypatch, name, provider):
    runtime.broken_providers = {provider}
    with pytest.raises(UnavailableError, match=f"{provider} did not load"):
        Detector(backend=name)
    runtime.available_providers = [CPU]
    with pytest.raises(UnavailableError, match=f"has no {provider}: run .*pip install onnxruntime-gpu"):
        Detector(backend=name)
    monkeypatch.setattr(cuda, "get_default_gpu", lambda: None)
    with pytest.raises(UnavailableError, match="needs an NVIDIA GPU"):
        Detector(backend=name)


@pytest.mark.skipif(CUDA in REAL_RUNTIME.get_available_providers(), reason="needs a build with no GPU providers")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cpu_fallback_is_disabled_in_real_runtime(runtime, monkeypatch):
    monkeypatch.setattr(runtime, "InferenceSession", REAL_RUNTIME.InferenceSession)
    with pytest.raises(UnavailableError, match="cuda backend cannot run"):
        Detector(backend="cuda")


def test_missing_tensorrt_error_has_install_command(runtime, monkeypatch):
    monkeypatch.setattr(cuda, "find_tensorrt_versions", lambda: ())
    with pytest.raises(UnavailableError, match="libnvinfer cannot be loaded: run sudo apt install"):
        Detector(backend="tensorrt")


@pytest.mark.parametrize(
    ("broken_providers", "expected_backend"), [((), "tensorrt"), ((TENSORRT,), "cuda"), ((TENSORRT, CUDA), "cpu")]
)
def test_auto_logs_selection_and_failures(runtime, caplog, broken_providers, expected_backend):
    runtime.broken_providers = set(broken_providers)
    with caplog.at_level(logging.INFO, "edgeheads"):
        assert Detector().backend == expected_backend
    message = caplog.records[-1].getMessage()
    assert f"using the {expected_backend} backend" in message
    assert all(f"{provider} did not load" in message for provider in broken_providers)


def test_standalone_file_of_other_precision_is_rejected(runtime):
    with pytest.raises(InputError, match="the file is fp32, not fp16"):
        Detector(NANO / "fp32.onnx", "cuda", "fp16")
    with pytest.raises(UnavailableError, match="runs fp16 or fp32, not int8"):
        Detector(NANO / "int8.onnx", "cuda")


@pytest.mark.parametrize(("name", "provider"), [("cuda", CUDA), ("tensorrt", TENSORRT)])
def test_detections_on_real_gpu_match_cpu_backend(name, provider):
    if provider not in REAL_RUNTIME.get_available_providers() or not cuda.get_default_gpu():
        pytest.skip(f"needs a GPU and {provider}")
    frame = create_sample_frame()
    assert_detections_match(
        Detector(backend=name)(frame, 0.1), Detector(backend="cpu", precision="fp32")(frame, 0.1), 0.1
    )
