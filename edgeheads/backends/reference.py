"""The `reference` backend: the eager PyTorch network on the CPU, against which the other backends are tested."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeheads.backends.base import DEFAULT_OPTIONS, Backend, BackendOptions
from edgeheads.environment.dependencies import require_extra
from edgeheads.model.manifest import Manifest


class ReferenceBackend(Backend):
    """Runs a model directory's weights in FP32. `options.threads`, if given, sets PyTorch's global thread count."""

    name = "reference"
    supported_precisions = ("fp32",)
    supports_onnx_files = False

    def __init__(self, model_path: Path, options: BackendOptions = DEFAULT_OPTIONS) -> None:
        super().__init__(model_path, options)
        import torch

        from edgeheads.model.network import load_network

        if options.threads:
            torch.set_num_threads(options.threads)  # PyTorch has no per-model setting
        self.manifest = Manifest.load(model_path)
        self._network = load_network(model_path).fused()

    @classmethod
    def check_availability(cls) -> None:
        require_extra("train", "torch", "safetensors")

    def _infer(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        import torch

        with torch.inference_mode():
            output: NDArray[np.float32] = self._network(torch.tensor(pixels)).numpy()
        return output

    def _release_resources(self) -> None:
        del self._network
