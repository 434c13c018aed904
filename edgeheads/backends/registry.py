"""The table of backends, and automatic selection among them."""

from __future__ import annotations

import logging
from importlib import import_module
from pathlib import Path

from edgeheads.backends.base import DEFAULT_OPTIONS, Backend, BackendName, BackendOptions
from edgeheads.environment.cuda import has_gpu
from edgeheads.model.artifacts import resolve_model_directory
from edgeheads.utils.errors import EdgeheadsError, InputError

log = logging.getLogger(__name__)

BACKENDS: dict[BackendName, tuple[str, str]] = {
    "tensorrt": ("ort_gpu", "TensorRTBackend"),
    "cuda": ("ort_gpu", "CudaBackend"),
    "triton": ("triton", "TritonBackend"),
    "cpu": ("ort_cpu", "CpuBackend"),
    "reference": ("reference", "ReferenceBackend"),
}
"""The module and class of each backend. A module is imported only when its backend is requested."""
GPU_BACKENDS: tuple[BackendName, ...] = ("tensorrt", "cuda", "triton")  # in the order that "auto" tries them


def open_backend(
    model: str | Path = "nano", backend: BackendName = "auto", options: BackendOptions = DEFAULT_OPTIONS
) -> Backend:
    """Load a model in a backend.

    Args:
        model: The name of a bundled model, a model directory or a standalone ONNX file.
        backend: The backend's name. "auto" selects the first of `GPU_BACKENDS` and "cpu" that loads the model, and
            logs the selection. No other name falls back.
        options: The precision, the thread count and the input limits.

    Returns:
        The open backend.

    Raises:
        InputError: `backend` is unknown, or the model is missing or invalid.
        UnavailableError: The backend cannot run on this system, or does not support the precision.
    """
    if backend not in ("auto", *BACKENDS):
        raise InputError(f"backend must be one of auto, {', '.join(BACKENDS)}, not {backend!r}")
    model_path = _resolve_model_path(model)
    if backend == "auto":
        return _open_first_available(model_path, options)
    return import_backend_class(backend)(model_path, options)


def import_backend_class(name: BackendName) -> type[Backend]:
    """Return the class of the backend `name`, which is a key of `BACKENDS`."""
    module_name, class_name = BACKENDS[name]
    backend_class: type[Backend] = getattr(import_module(f"{__package__}.{module_name}"), class_name)
    return backend_class


def _open_first_available(model_path: Path, options: BackendOptions) -> Backend:
    failures = []
    for name in GPU_BACKENDS if has_gpu() else ():
        try:
            backend = import_backend_class(name)(model_path, options)
            break
        except EdgeheadsError as error:
            failures.append(f"{name}: {error}")
    else:
        backend = import_backend_class("cpu")(model_path, options)
    is_gpu_unused = bool(failures) and backend.name == "cpu"
    log.log(
        logging.WARNING if is_gpu_unused else logging.INFO,
        "using the %s backend in %s%s",
        backend.name,
        backend.precision,
        f" ({'; '.join(failures)})" if failures else "",
    )
    return backend


def _resolve_model_path(model: str | Path) -> Path:
    path = Path(model)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        return resolve_model_directory(model)
    if not path.is_file():
        raise InputError(f"{model}: no such file")
    return path
