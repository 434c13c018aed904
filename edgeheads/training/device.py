"""The training device: its selection, its precision, and CUDA graph capture."""

from __future__ import annotations

import os
from collections.abc import Callable

import torch

from edgeheads.model.network import Network
from edgeheads.utils.errors import UnavailableError

EAGER_STEP_COUNT = 3  # calls before capture, in which compilation, autotuning and allocation complete


def select_device(name: str | None) -> torch.device:
    """Return the CPU or this process's GPU. None selects the GPU if there is one.

    Raises:
        UnavailableError: `name` is "cuda", and there is no CUDA device.
    """
    if name == "cuda" and not torch.cuda.is_available():
        raise UnavailableError("device is 'cuda', but PyTorch finds no CUDA device")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.getenv("LOCAL_RANK", "0")))


def select_compute_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, and otherwise float32."""
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = torch.cpu._is_avx512_bf16_supported()  # PyTorch has no public equivalent
    return torch.bfloat16 if has_bfloat16 else torch.float32


def move_network(network: Network, device: torch.device) -> Network:
    """Move `network` to `device` in place, in the channels-last memory format."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


class CudaGraphRunner:
    """Runs a function eagerly `EAGER_STEP_COUNT` times, then captures it as a CUDA graph and replays that."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._call_count = 0

    def run_step(self, function: Callable[[], None]) -> None:
        """Run `function`, which must be the same in every call.

        It must have static shapes, update its state in place, and neither copy from nor synchronize with the host.
        """
        self._call_count += 1
        if self._call_count <= EAGER_STEP_COUNT:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                function()
            self._stream.synchronize()
            return
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream):
                function()
        self._graph.replay()
