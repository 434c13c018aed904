"""GPU timers, and the description of the GPU."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from functools import cache
from itertools import pairwise

import torch
import triton

from support.reporting import describe_hardware


def time_in_graph(function: Callable[[], object], call_count: int, repeat_count: int) -> float:
    """Return the median microseconds of one call in a CUDA graph. `call_count` calls amortize the replay overhead."""
    if not torch.cuda.is_available():
        return time_eagerly(function, 1, 1)
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(get_stream(0)):
        function()
        torch.cuda.synchronize()
        graph.capture_begin()
        try:
            for _ in range(call_count):
                function()
        finally:
            graph.capture_end()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(repeat_count + 1)]
    graph.replay()  # warms up, and lets the host enqueue ahead of the GPU
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in pairwise(events)) * 1e3 / call_count


def time_eagerly(function: Callable[[], object], call_count: int, repeat_count: int) -> float:
    """Return the median microseconds of one call launched from Python, including the wait for the GPU."""
    durations = []
    for _ in range(repeat_count):
        _synchronize_device()
        start_time = time.perf_counter()
        for _ in range(call_count):
            function()
        _synchronize_device()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations) * 1e6 / call_count


def _synchronize_device() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


@cache
def get_stream(index: int) -> torch.cuda.Stream:
    """Return the same CUDA stream for the same `index`. Graph capture uses index 0."""
    return torch.cuda.Stream()


def describe_gpu() -> str:
    """Return one line with the GPU, the versions of its libraries, and the host."""
    name = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU (Triton's interpreter)"
    versions = f"torch {torch.__version__}, triton {triton.__version__}, cuDNN {torch.backends.cudnn.version()}"
    return f"{name}; {versions}; {describe_hardware()}"


def format_microseconds(microseconds: float | None) -> str:
    """Format a table cell. None is a missing measurement."""
    return "-" if microseconds is None else f"{microseconds:.1f}"
