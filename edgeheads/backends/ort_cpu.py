"""The `cpu` backend: ONNX Runtime's CPU execution provider."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeheads.backends.base import DEFAULT_OPTIONS, Backend, BackendOptions
from edgeheads.backends.onnx_model import read_directory_model, read_standalone_model
from edgeheads.backends.ort_session import create_cpu_session
from edgeheads.environment.dependencies import import_onnxruntime
from edgeheads.model.artifacts import ONNX_FILES, ONNX_INPUT_NAME, ONNX_OUTPUT_NAME
from edgeheads.utils.concurrency import count_usable_cores
from edgeheads.utils.errors import InputError
from edgeheads.utils.text import summarize_error

_MAX_DEFAULT_THREADS = 4  # the layers are too small to gain from more


class CpuBackend(Backend):
    """Runs a model directory's INT8 or FP32 file, or a standalone ONNX file of any precision."""

    name = "cpu"
    supported_precisions = ("int8", "fp32")

    def __init__(self, model_path: Path, options: BackendOptions = DEFAULT_OPTIONS) -> None:
        super().__init__(model_path, options)
        if model_path.is_dir():
            model = read_directory_model(model_path, ONNX_FILES[self.precision], self.precision)
        else:
            model = read_standalone_model(model_path, options.precision)
        self.manifest, self.precision = model.manifest, model.precision
        threads = options.threads or min(_MAX_DEFAULT_THREADS, count_usable_cores())
        try:
            self._session = create_cpu_session(model.data, threads=threads)
        except Exception as error:  # ONNX Runtime's exception classes have no other common base
            raise InputError(f"{model.path}: unusable ONNX file: {summarize_error(error)}") from error

    @classmethod
    def check_availability(cls) -> None:
        import_onnxruntime()

    def _infer(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        output: NDArray[np.float32] = self._session.run([ONNX_OUTPUT_NAME], {ONNX_INPUT_NAME: pixels})[0]
        return output

    def _release_resources(self) -> None:
        del self._session
