"""The frame section of gpu.py: a 1280x720 array to boxes, on the triton backend and on the eager reference."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from edgeheads.backends.registry import open_backend
from edgeheads.backends.triton_modules import convert_to_triton
from edgeheads.diagnostics.benchmark import create_sample_frame
from edgeheads.inference.letterbox import letterbox
from edgeheads.inference.predictor import Predictor
from edgeheads.model.artifacts import resolve_model_directory
from edgeheads.model.manifest import Manifest
from edgeheads.model.network import Network, load_network
from support.gpu_cases import check_parity
from support.gpu_timing import format_microseconds
from support.reporting import print_table
from support.timing import time_interleaved

TOLERANCE = 1e-2  # FP16 through the whole network, against FP32
SMOKE_TEST_SIZE = 32


@dataclass
class EagerBackend:
    """Runs a network eagerly on `device`, as the reference backend does on the CPU."""

    manifest: Manifest
    network: Network
    device: torch.device
    max_batch_size: int = 1

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        with torch.inference_mode():
            return self.network(torch.from_numpy(pixels).to(self.device)).float().cpu().numpy()


def report_frame_times(models: Sequence[str], device: torch.device) -> None:
    """Check each model's parity on `device`, and print the table of latencies."""
    print_table(
        "Microseconds from a 1280x720 array to boxes, against the eager reference (FP32, batch norm folded) on the\n"
        "same device. 'network' is the full-frame scale alone, from resized pixels to raw output, with both copies.",
        ("Model", "triton", "Eager", "Speed-up", "triton network", "Eager network", "Head counts"),
        [_measure_model(model, device) for model in models],
    )


def _measure_model(model: str, device: torch.device) -> list[str]:
    frame, is_gpu = create_sample_frame(720, 1280), device.type == "cuda"
    model_directory = resolve_model_directory(model)
    manifest, network = Manifest.load(model_directory), load_network(model_directory)
    size = manifest.size if is_gpu else SMOKE_TEST_SIZE
    torch.backends.cudnn.benchmark = True
    backends = {
        "triton": (
            open_backend(model, "triton")
            if is_gpu
            else EagerBackend(manifest, convert_to_triton(network, device), device)
        ),
        "eager": EagerBackend(manifest, network.fused().to(device, memory_format=torch.channels_last), device),
    }
    pixels = letterbox(frame, size)[0][None]
    actual, expected = (torch.from_numpy(backend(pixels)) for backend in backends.values())
    check_parity(f"the triton backend on {model}", actual, expected, TOLERANCE)
    calls = {
        name: partial(Predictor(backend, size, tile=False).predict, [frame], manifest.conf)
        for name, backend in backends.items()
    }
    head_counts = ", ".join(str(len(call()[0])) for call in calls.values())
    calls |= {f"{name} network": partial(backend, pixels) for name, backend in backends.items()}
    timings = time_interleaved(calls, *((10, 30) if is_gpu else (1, 1)))
    cells = [format_microseconds(timing.median * 1000) for timing in timings.values()]
    speedup = timings["eager"].median / timings["triton"].median
    return [f"{model_directory.name} at {size}", *cells[:2], f"{speedup:.2f}x", *cells[2:], head_counts]
