"""The `triton` backend: PyTorch with the Triton convolution, replayed as one CUDA graph from upload to download."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeheads.backends.base import DEFAULT_OPTIONS, BackendOptions
from edgeheads.backends.shape_cache import Shape, ShapeCachingBackend
from edgeheads.environment.dependencies import require_extra
from edgeheads.model.manifest import Manifest
from edgeheads.model.priors import compute_widescreen_shape
from edgeheads.utils.errors import EdgeheadsError, UnavailableError
from edgeheads.utils.text import summarize_error

log = logging.getLogger(__name__)

GraphReplay = Callable[[NDArray[np.uint8]], NDArray[np.float32]]

_MIN_COMPUTE_CAPABILITY = (8, 0)  # Triton uses neither tensor cores nor asynchronous copies on older GPUs
_capture_lock = threading.Lock()  # a process can capture only one graph at a time


@contextmanager
def _wrap_library_errors() -> Iterator[None]:
    """Convert exceptions to `UnavailableError`. PyTorch, Triton, ptxas and the C compiler raise unrelated types."""
    try:
        yield
    except EdgeheadsError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {summarize_error(error)}"
        raise UnavailableError(f"the triton backend cannot run here: {cause}") from error


class TritonBackend(ShapeCachingBackend[GraphReplay]):
    """Runs a model directory's weights in FP16, with one CUDA graph for each input shape."""

    name = "triton"
    supported_precisions = ("fp16",)
    supports_onnx_files = False
    max_cached_shapes = 32  # the graphs use one GPU memory pool, so each adds only its pinned host buffers

    def __init__(self, model_path: Path, options: BackendOptions = DEFAULT_OPTIONS) -> None:
        super().__init__(model_path, options)
        self.manifest = Manifest.load(model_path)
        self._memory_pool: Any = None
        with _wrap_library_errors():
            import torch

            from edgeheads.backends.triton_modules import convert_to_triton
            from edgeheads.model.network import load_network

            network = load_network(model_path)
            log.info("loading the Triton kernels; compiling them, the first time, can take a minute")
            self._stream = torch.cuda.Stream()
            with torch.cuda.stream(self._stream):
                self._network = convert_to_triton(network, self._stream.device)
            # Warming up here raises any error while "auto" can still try the next backend.
            self.prepare(*compute_widescreen_shape(options.input_size or self.manifest.size))

    @classmethod
    def check_availability(cls) -> None:
        require_extra("triton", "torch", "triton", "safetensors")
        with _wrap_library_errors():
            import torch

            if not torch.cuda.is_available():
                cause = "detects none" if torch.version.cuda else "was built without CUDA"
                raise UnavailableError(
                    f"the triton backend needs a CUDA GPU, and PyTorch {torch.__version__} {cause}: "
                    "run edgeheads doctor"
                )
            if torch.cuda.get_device_capability() < _MIN_COMPUTE_CAPABILITY:
                raise UnavailableError(
                    f"the triton backend needs an Ampere or newer GPU, not {torch.cuda.get_device_name()}: use cuda"
                )

    def _create_plan(self, shape: Shape, evicted_plan: GraphReplay | None) -> GraphReplay:
        import torch

        log.debug("capturing a CUDA graph for %dx%d", shape[2], shape[1])
        stream, graph = self._stream, torch.cuda.CUDAGraph()
        pinned_input = torch.zeros(shape, dtype=torch.uint8, pin_memory=True)

        def run_network() -> torch.Tensor:
            output: torch.Tensor = self._network(pinned_input.to(stream.device, non_blocking=True))
            return output.float()

        with _capture_lock, torch.cuda.stream(stream), torch.no_grad():
            # This run compiles and loads the kernels, which is not allowed during a capture.
            pinned_output = torch.empty(run_network().shape, dtype=torch.float32, pin_memory=True)
            with torch.cuda.graph(graph, self._memory_pool, stream, capture_error_mode="thread_local"):
                pinned_output.copy_(run_network(), non_blocking=True)
        self._memory_pool = graph.pool()  # safe to reuse, because the graphs never run concurrently
        input_buffer, output_buffer = pinned_input.numpy(), pinned_output.numpy()

        def replay_graph(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
            np.copyto(input_buffer, pixels)
            with torch.cuda.stream(stream):
                graph.replay()
            stream.synchronize()
            return output_buffer.copy()

        return replay_graph

    def _release_resources(self) -> None:
        super()._release_resources()
        del self._network, self._memory_pool
