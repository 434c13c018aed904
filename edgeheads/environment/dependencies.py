"""Optional dependencies: guarded imports, and the command that installs each on this platform.

A Jetson needs OpenCV and ONNX Runtime from NVIDIA rather than from PyPI. The `jetson` parameters are None elsewhere.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from edgeheads.environment.jetson import Jetson, find_jetson
from edgeheads.utils.errors import UnavailableError
from edgeheads.utils.text import summarize_error


def require_extra(extra: str, *modules: str) -> None:
    """Check that modules are installed, without importing them.

    Args:
        extra: The edgeheads extra that provides them.
        modules: Their top-level names.

    Raises:
        UnavailableError: One is missing. The message has the install command.
    """
    missing_modules = [name for name in modules if find_spec(name) is None]
    if missing_modules:
        raise UnavailableError(
            f'this needs {" and ".join(missing_modules)}: run pip install ".[{extra}]" in the edgeheads checkout'
        )


def get_onnxruntime_install_command(jetson: Jetson | None, gpu: bool = False) -> str:
    """Return the command that installs exactly one ONNX Runtime: the GPU build on a Jetson, or if `gpu` is true."""
    uninstall_command = "pip uninstall -y onnxruntime onnxruntime-gpu"  # both, because they install into one directory
    if jetson is None:
        return f"{uninstall_command} && pip install onnxruntime{'-gpu' if gpu else ''}"
    numpy_requirement = ' "numpy<2"' if jetson.jetpack_version == 6 else ""
    return f"{uninstall_command} && pip install onnxruntime-gpu{numpy_requirement} --index-url {jetson.wheel_index_url}"


def get_opencv_install_command(jetson: Jetson | None) -> str:
    """Return the command that installs OpenCV."""
    if jetson is None:
        return "pip install --upgrade --force-reinstall opencv-python-headless"
    numpy_command = ' && pip install "numpy<2"' if jetson.jetpack_version == 6 else ""
    return f"sudo apt install nvidia-opencv{numpy_command}, in a venv made with --system-site-packages"


def get_tensorrt_install_command(jetson: Jetson | None) -> str:
    """Return the command that installs TensorRT's libraries."""
    return f"sudo apt install {'nvidia-jetpack' if jetson else 'tensorrt-libs'}"


def import_opencv() -> ModuleType:
    """Import `cv2`, or raise `UnavailableError` with its install command."""
    return _import_dependency("cv2", "OpenCV", get_opencv_install_command)


def import_onnxruntime() -> ModuleType:
    """Import `onnxruntime` with its default telemetry off, or raise `UnavailableError` with its install command."""
    runtime = _import_dependency("onnxruntime", "ONNX Runtime", get_onnxruntime_install_command)
    runtime.disable_telemetry_events()  # for a program that imported it before edgeheads set ORT_DISABLE_TELEMETRY
    return runtime


def _import_dependency(
    module_name: str, display_name: str, get_install_command: Callable[[Jetson | None], str]
) -> ModuleType:
    try:
        module = import_module(module_name)
        # Uninstalling one of two distributions that install into one directory leaves an empty namespace package.
        if not hasattr(module, "__version__"):
            raise ImportError("it is partly uninstalled")
    except ImportError as error:
        install_command = get_install_command(find_jetson())
        raise UnavailableError(
            f"cannot import {display_name} ({summarize_error(error)}): run {install_command}"
        ) from error
    return module
