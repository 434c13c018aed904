"""The `cuda` and `tensorrt` backends: ONNX Runtime's GPU execution providers."""

from __future__ import annotations

import io
import logging
import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, ClassVar
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from edgeheads.backends.base import DEFAULT_OPTIONS, BackendOptions
from edgeheads.backends.engine_cache import compute_engine_key, get_engine_path, load_engine, store_engine
from edgeheads.backends.onnx_model import read_directory_model, read_standalone_model
from edgeheads.backends.ort_session import CUDA_PROVIDER, TENSORRT_PROVIDER, create_gpu_session
from edgeheads.backends.shape_cache import Shape, ShapeCachingBackend
from edgeheads.environment import cuda
from edgeheads.environment.dependencies import (
    get_onnxruntime_install_command,
    get_tensorrt_install_command,
    import_onnxruntime,
)
from edgeheads.environment.jetson import find_jetson
from edgeheads.model.artifacts import ONNX_FILES, ONNX_INPUT_NAME, ONNX_OUTPUT_NAME, TENSORRT_INT8_FILE
from edgeheads.model.priors import ALIGNMENT, compute_widescreen_shape, round_up_to_stride
from edgeheads.utils.errors import InputError, UnavailableError
from edgeheads.utils.text import summarize_error

log = logging.getLogger(__name__)

_MIN_PROFILE_SIDE = 288  # pixels; tiles are this large even if `input_size` is smaller, to leave room for their overlap


@contextmanager
def _wrap_runtime_errors(backend_name: str, advice: str = "run edgeheads doctor") -> Iterator[None]:
    """Convert exceptions to `UnavailableError`. ONNX Runtime's classes have no common base but `Exception`."""
    try:
        yield
    except Exception as error:
        # Old versions retry on the CPU even with fallback disabled, and chain the GPU's error as the cause.
        cause = summarize_error(error.__cause__ or error)
        raise UnavailableError(f"the {backend_name} backend cannot run ({cause}): {advice}") from error


class _BoundSession:
    """A session with device buffers bound for one input shape."""

    def __init__(self, backend_name: str, session: Any, shape: Shape) -> None:
        self.session, self._backend_name = session, backend_name
        runtime = import_onnxruntime()
        with _wrap_runtime_errors(backend_name):
            self._device_input = runtime.OrtValue.ortvalue_from_shape_and_type(list(shape), np.uint8, "cuda", 0)
            self._binding = session.io_binding()
            self._binding.bind_ortvalue_input(ONNX_INPUT_NAME, self._device_input)
            self._binding.bind_output(ONNX_OUTPUT_NAME, "cuda", 0)  # allocated by the first run, then reused

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        with _wrap_runtime_errors(self._backend_name):
            self._device_input.update_inplace(np.ascontiguousarray(pixels))
            self._binding.synchronize_inputs()  # the copy is not on the provider's stream
            self.session.run_with_iobinding(self._binding)
            output: NDArray[np.float32] = self._binding.copy_outputs_to_cpu()[0]
        return output


class _OrtGpuBackend(ShapeCachingBackend[_BoundSession]):
    """Keeps a session for each shape, because both providers replan their layers whenever the shape changes."""

    max_cached_shapes = 8
    provider: ClassVar[str]
    file_names: ClassVar[Mapping[str, str]]  # by precision

    def __init__(self, model_path: Path, options: BackendOptions = DEFAULT_OPTIONS) -> None:
        super().__init__(model_path, options)
        if model_path.is_dir():
            model = read_directory_model(model_path, self.file_names[self.precision], self.precision)
        else:
            model = read_standalone_model(model_path, options.precision)
        self.manifest, self.precision = model.manifest, self.resolve_precision(model.precision)
        self._model_data = model.data
        self._input_size = options.input_size or self.manifest.size
        # Warming up here raises any error while "auto" can still try the next backend.
        self.prepare(*compute_widescreen_shape(self._input_size))

    @classmethod
    def check_availability(cls) -> None:
        runtime = import_onnxruntime()
        if cuda.get_default_gpu() is None:
            raise UnavailableError(f"the {cls.name} backend needs an NVIDIA GPU, and no driver here reports one")
        if cls.provider not in runtime.get_available_providers():
            install_command = get_onnxruntime_install_command(find_jetson(), gpu=True)
            raise UnavailableError(f"ONNX Runtime {runtime.__version__} has no {cls.provider}: run {install_command}")

    @abstractmethod
    def _create_session(self) -> Any:
        """Create a session on this backend's provider."""

    def _create_plan(self, shape: Shape, evicted_plan: _BoundSession | None) -> _BoundSession:
        session = evicted_plan.session if evicted_plan else self._create_session()  # a new session takes seconds
        return _BoundSession(self.name, session, shape)

    def _wrap_session_errors(self) -> AbstractContextManager[None]:
        # ONNX Runtime reports both of these causes only as nodes that were assigned to the CPU.
        advice = f"{self.provider} must load its libraries and support this ONNX file; run edgeheads doctor"
        return _wrap_runtime_errors(self.name, advice)

    def _release_resources(self) -> None:
        super()._release_resources()
        del self._model_data


class CudaBackend(_OrtGpuBackend):
    """Runs the network on cuDNN."""

    name = "cuda"
    supported_precisions = ("fp16", "fp32")
    provider = CUDA_PROVIDER
    file_names = ONNX_FILES

    def _create_session(self) -> Any:
        # By default each new shape benchmarks every algorithm, and the arena doubles, in a Jetson's unified memory.
        provider_options = {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"}
        with self._wrap_session_errors():
            return create_gpu_session(self._model_data, self.provider, provider_options, optimize_graph=True)


class TensorRTBackend(_OrtGpuBackend):
    """Runs one TensorRT engine, which the constructor loads from the cache or builds.

    Its optimization profile covers every shape up to a square of `options.input_size` and every batch up to
    `options.max_batch_size`, so no aspect ratio causes another build. A larger image, as after an increase of
    `Detector.size`, replaces the engine. A larger batch raises `InputError`.
    """

    name = "tensorrt"
    supported_precisions = ("fp16", "int8")
    provider = TENSORRT_PROVIDER
    file_names = {"fp16": ONNX_FILES["fp16"], "int8": TENSORRT_INT8_FILE}
    # The provider reads and writes several files, under names of its own. The cache holds them as one ZIP archive.
    _engine_archive: bytes | None = None

    @classmethod
    def check_availability(cls) -> None:
        super().check_availability()
        if not cuda.find_tensorrt_versions():
            install_command = get_tensorrt_install_command(find_jetson())
            raise UnavailableError(f"TensorRT's libnvinfer cannot be loaded: run {install_command}")

    @property
    def _max_side(self) -> int:
        return round_up_to_stride(max(self._input_size, _MIN_PROFILE_SIDE))

    def _create_plan(self, shape: Shape, evicted_plan: _BoundSession | None) -> _BoundSession:
        batch_size, height, width, _ = shape
        if batch_size > self.max_batch_size:
            raise InputError(f"batch size {batch_size} exceeds the engine's max_batch_size of {self.max_batch_size}")
        if max(height, width) > self._max_side:  # no session of the smaller engine may be reused
            self._input_size, self._engine_archive, evicted_plan = max(height, width), None, None
            self._plans.clear()
        return super()._create_plan(shape, evicted_plan)

    def _create_session(self) -> Any:
        provider_options, gpu = self._get_provider_options(), cuda.get_default_gpu()
        versions = import_onnxruntime().__version__, cuda.find_tensorrt_versions()
        key = compute_engine_key(self._model_data, *versions, gpu, provider_options)
        if archive := self._engine_archive or load_engine(key):
            try:
                session, self._engine_archive = self._open_engine(provider_options, archive)
                return session
            except UnavailableError as error:
                log.warning("the engine %s did not load, and will be rebuilt: %s", get_engine_path(key), error)
        # Python shows no level below WARNING by default, and minutes without output look like a hang.
        log.warning(
            "building a TensorRT engine for %s at sizes up to %d on %s: this can take several minutes, once",
            self.precision,
            self._max_side,
            gpu.name if gpu else "the GPU",
        )
        session, self._engine_archive = self._open_engine(provider_options, None)
        store_engine(key, self._engine_archive)
        return session

    def _get_provider_options(self) -> dict[str, str]:
        profile = {
            "min": (1, ALIGNMENT, ALIGNMENT),
            "opt": (self.max_batch_size, *compute_widescreen_shape(self._input_size)),
            "max": (self.max_batch_size, self._max_side, self._max_side),
        }
        return {
            # With all three shapes given, the provider builds the engine during session creation, and never again.
            **{
                f"trt_profile_{bound}_shapes": f"{ONNX_INPUT_NAME}:{batch_size}x{height}x{width}x3"
                for bound, (batch_size, height, width) in profile.items()
            },
            "trt_fp16_enable": "True",
            "trt_int8_enable": str(self.precision == "int8"),
            "trt_engine_cache_enable": "True",
        }

    def _open_engine(self, provider_options: dict[str, str], archive: bytes | None) -> tuple[Any, bytes]:
        """Return a session and its engine archive. If `archive` is None, the provider builds the engine."""
        with self._wrap_session_errors(), tempfile.TemporaryDirectory(prefix="edgeheads-") as directory:
            if archive:
                ZipFile(io.BytesIO(archive)).extractall(directory)
            provider_options = {**provider_options, "trt_engine_cache_path": directory}
            # Unoptimized, so that TensorRT receives exactly the graph that export checked against its rules.
            session = create_gpu_session(self._model_data, self.provider, provider_options, optimize_graph=False)
            return session, archive or _archive_directory(Path(directory))

    def _release_resources(self) -> None:
        super()._release_resources()
        self._engine_archive = None


def _archive_directory(directory: Path) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", strict_timestamps=False) as archive:  # a Jetson without an RTC boots in 1970
        for path in sorted(directory.rglob("*")):
            archive.write(path, path.relative_to(directory))
    return buffer.getvalue()
