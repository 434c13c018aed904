"""Collection of the system properties that `checks` evaluates. Any library may be missing or broken."""

from __future__ import annotations

import platform
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from edgeheads.environment import cuda
from edgeheads.environment.jetson import Jetson, find_jetson
from edgeheads.utils.text import summarize_error

OPENCV_PACKAGES = ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless")
ONNXRUNTIME_PACKAGES = ("onnxruntime", "onnxruntime-gpu")
JETSON_GSTREAMER_ELEMENTS = ("nvarguscamerasrc", "nvv4l2decoder", "nvvidconv", "rtspsrc", "h264parse", "h265parse")


class LibraryInfo(NamedTuple):
    """The version and features of a library, or the error that importing it raised."""

    version: str = ""
    features: tuple[str, ...] = ()
    error: str = ""


@dataclass(frozen=True)
class SystemInfo:
    """The hardware and software of a system.

    Attributes:
        platform: The operating system, the CPU architecture and the Python version.
        jetson: The Jetson module, or None on another platform.
        gpu: The default GPU, if there is one.
        package_versions: The versions of the relevant installed distributions, by name.
        is_isolated_venv: Whether Python runs in a virtual environment without the system's site-packages.
        opencv: Its features are its video backends, of "FFmpeg" and "GStreamer".
        onnxruntime: Its features are its execution providers.
        torch: Its feature is "CUDA" if it detects a GPU. None unless it is installed and there is a GPU.
        tensorrt_versions: The loadable TensorRT versions. Empty without a GPU.
        missing_gstreamer_elements: Those of `JETSON_GSTREAMER_ELEMENTS` that are not installed. Empty off a Jetson.
        pyav: PyAV, which decodes files and network streams. None if it was not inspected.
    """

    platform: str
    jetson: Jetson | None
    gpu: cuda.Gpu | None
    package_versions: dict[str, str]
    is_isolated_venv: bool
    opencv: LibraryInfo
    onnxruntime: LibraryInfo
    torch: LibraryInfo | None = None
    tensorrt_versions: tuple[str, ...] = ()
    missing_gstreamer_elements: tuple[str, ...] = ()
    pyav: LibraryInfo | None = None


def collect_system_info() -> SystemInfo:
    """Inspect this system. A library that fails to import is recorded, not raised."""
    jetson, gpu = find_jetson(), cuda.get_default_gpu()
    package_versions = {}
    for name in ("numpy", "torch", "triton", *OPENCV_PACKAGES, *ONNXRUNTIME_PACKAGES):
        with suppress(metadata.PackageNotFoundError):
            package_versions[name] = metadata.version(name)
    return SystemInfo(
        platform=f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        jetson=jetson,
        gpu=gpu,
        package_versions=package_versions,
        is_isolated_venv=_is_isolated_venv(),
        opencv=_inspect_library("cv2", _list_opencv_features),
        onnxruntime=_inspect_library("onnxruntime", lambda runtime: runtime.get_available_providers()),
        torch=_inspect_library("torch", _list_torch_features) if gpu and "torch" in package_versions else None,
        tensorrt_versions=cuda.find_tensorrt_versions() if gpu else (),
        missing_gstreamer_elements=_find_missing_gstreamer_elements() if jetson else (),
        pyav=_inspect_library("av", _list_pyav_features),
    )


def _inspect_library(module_name: str, list_features: Callable[[ModuleType], Iterable[str]]) -> LibraryInfo:
    try:
        module = import_module(module_name)
        features = tuple(list_features(module))
        return LibraryInfo(str(module.__version__), features)
    except Exception as error:  # a partly uninstalled package imports, and then has no attributes
        return LibraryInfo(error=summarize_error(error) or type(error).__name__)


def _list_opencv_features(cv2: ModuleType) -> list[str]:
    video_backends = {"FFmpeg": cv2.CAP_FFMPEG, "GStreamer": cv2.CAP_GSTREAMER}
    return [name for name, backend_id in video_backends.items() if cv2.videoio_registry.hasBackend(backend_id)]


def _list_pyav_features(av: ModuleType) -> list[str]:
    return [name for name in ("h264", "hevc", "libx264") if name in av.codecs_available]


def _list_torch_features(torch: ModuleType) -> list[str]:
    return ["CUDA"] if torch.cuda.is_available() else []


def _is_isolated_venv() -> bool:
    config_path = Path(sys.prefix, "pyvenv.cfg")
    return config_path.is_file() and "include-system-site-packages = true" not in config_path.read_text().lower()


def _find_missing_gstreamer_elements() -> tuple[str, ...]:
    gst_inspect = shutil.which("gst-inspect-1.0")
    if gst_inspect is None:
        return ()
    return tuple(
        name
        for name in JETSON_GSTREAMER_ELEMENTS
        if subprocess.run([gst_inspect, "--exists", name], capture_output=True).returncode
    )
