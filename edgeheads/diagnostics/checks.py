"""The checks of `edgeheads doctor`. Each failed check includes the command that fixes it."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

from packaging.version import InvalidVersion, Version

from edgeheads.backends.base import BackendName
from edgeheads.backends.ort_session import CUDA_PROVIDER, TENSORRT_PROVIDER
from edgeheads.diagnostics.system_info import ONNXRUNTIME_PACKAGES, OPENCV_PACKAGES, SystemInfo
from edgeheads.environment.dependencies import (
    get_onnxruntime_install_command,
    get_opencv_install_command,
    get_tensorrt_install_command,
)
from edgeheads.samples import PORTRAIT
from edgeheads.utils.text import summarize_error

_MIN_OPENCV_VERSION, _MIN_ONNXRUNTIME_VERSION, _MIN_NUMPY_VERSION = (4, 8), (1, 17), (1, 26)
_MIN_PYAV_VERSION = (17, 1)

Level = Literal["ok", "note", "problem"]


class Finding(NamedTuple):
    """The result of one check. The field names are the keys of `doctor --json`.

    Attributes:
        topic: The component that was checked.
        level: "problem" if something will fail; "note" if it could be faster or support more; otherwise "ok".
        detail: What the check observed.
        fix: The command that resolves a problem or a note.
    """

    topic: str
    level: Level
    detail: str
    fix: str = ""


def check_system(system: SystemInfo) -> list[Finding]:
    """Return the findings about the platform, the GPU and each library of `system`, in display order."""
    checks = (
        _check_platform,
        _check_numpy,
        _check_opencv,
        _check_pyav,
        _check_gstreamer,
        _check_onnxruntime,
        _check_tensorrt,
        _check_triton,
    )
    return [finding for check in checks for finding in check(system)]


def check_backends(system: SystemInfo) -> Iterator[Finding]:
    """Run a smoke test on the bundled portrait, because a provider that ONNX Runtime lists may still fail to load.

    Yields:
        One finding for `cpu`, and one for `cuda` if `system` supports it. The other backends take minutes to start.
    """
    if system.opencv.error or system.onnxruntime.error:
        return
    fixes: dict[BackendName, str] = {"cpu": "pip install . in the checkout"}
    if system.gpu and CUDA_PROVIDER in system.onnxruntime.features:
        fixes["cuda"] = get_onnxruntime_install_command(system.jetson, gpu=True)
    for backend, fix in fixes.items():
        try:
            from edgeheads.pipeline.detector import Detector

            if not len(Detector(backend=backend)(PORTRAIT)):
                raise RuntimeError("it finds no head in the sample")
        except Exception as error:  # any failure is a result of this check
            yield Finding(f"{backend} backend", "problem", summarize_error(error), fix)
        else:
            yield Finding(f"{backend} backend", "ok", "finds the head in the sample")


def _parse_major_minor(version: str) -> tuple[int, ...]:
    """Return the first two release numbers. An invalid version gives (), which compares below every other."""
    try:
        return Version(version.partition("-")[0]).release[:2]  # OpenCV appends suffixes such as "-openvino"
    except InvalidVersion:
        return ()


def _get_missing_feature_level(system: SystemInfo) -> Level:
    """GStreamer and the GPU runtimes are required on a Jetson, and optional elsewhere."""
    return "problem" if system.jetson else "note"


def _check_platform(system: SystemInfo) -> Iterator[Finding]:
    jetson, gpu = system.jetson, system.gpu
    release = f"Jetson Linux {jetson.release[0]}.{jetson.release[1]}, " if jetson and jetson.release else ""
    yield Finding("Board", "ok", (f"{jetson.model}, {release}" if jetson else "") + system.platform)
    if gpu:
        yield Finding("GPU", "ok", f"{gpu.name}, compute capability {gpu.capability}, CUDA {gpu.cuda_version}")
    elif jetson:
        fix = "sudo usermod -aG video,render $USER and log in again, or give the container --runtime nvidia"
        yield Finding("GPU", "problem", "the CUDA driver reports no device", fix)
    else:
        yield Finding("GPU", "ok", "no NVIDIA GPU; the cpu backend needs none")


def _check_numpy(system: SystemInfo) -> Iterator[Finding]:
    version = system.package_versions.get("numpy", "?")
    requires_numpy_1 = system.jetson and system.jetson.jetpack_version == 6
    fix = f'pip install "numpy>=1.26{",<2" if requires_numpy_1 else ""}"'
    if requires_numpy_1 and _parse_major_minor(version) >= (2,):
        yield Finding("NumPy", "problem", f"{version}, but JetPack 6's OpenCV needs NumPy 1", fix)
    elif _parse_major_minor(version) < _MIN_NUMPY_VERSION:
        yield Finding("NumPy", "problem", f"{version} is older than 1.26", fix)
    else:
        yield Finding("NumPy", "ok", version)


def _check_opencv(system: SystemInfo) -> Iterator[Finding]:
    opencv, jetson = system.opencv, system.jetson
    wheels = [name for name in OPENCV_PACKAGES if name in system.package_versions]
    uninstall_command = f"pip uninstall -y {' '.join(wheels)}"
    reinstall_command = (f"{uninstall_command} && " if wheels else "") + get_opencv_install_command(jetson)
    # Running venv on an existing environment changes its setting and keeps its packages.
    venv_command = f"python3 -m venv --system-site-packages {shlex.quote(sys.prefix)}"
    if jetson and wheels and "GStreamer" not in opencv.features:
        fix = f"{uninstall_command} && {venv_command}" if system.is_isolated_venv else uninstall_command
        yield Finding("OpenCV", "problem", f"{wheels[0]} hides JetPack's build, which has GStreamer", fix)
    elif jetson and opencv.error and system.is_isolated_venv:
        yield Finding("OpenCV", "problem", "this venv hides JetPack's build", venv_command)
    elif opencv.error:
        yield Finding("OpenCV", "problem", f"cannot be imported: {opencv.error}", reinstall_command)
    elif _parse_major_minor(opencv.version) < _MIN_OPENCV_VERSION:
        yield Finding("OpenCV", "problem", f"{opencv.version} is older than 4.8", reinstall_command)
    elif len({_parse_major_minor(system.package_versions[name]) for name in wheels}) > 1:
        detail = f"{' and '.join(wheels)} have installed different versions into one directory"
        yield Finding("OpenCV", "problem", detail, reinstall_command)
    elif len(wheels) > 1:
        detail = f"{opencv.version}, but {' and '.join(wheels)} use one directory, so removing one breaks the other"
        yield Finding("OpenCV", "note", detail, reinstall_command)
    else:
        yield Finding("OpenCV", "ok", opencv.version)


def _check_pyav(system: SystemInfo) -> Iterator[Finding]:
    if (pyav := system.pyav) is None:
        return
    fix = 'pip install --force-reinstall "av>=17.1"'
    if pyav.error:
        yield Finding("PyAV", "problem", f"cannot be imported, so no video can be read or saved: {pyav.error}", fix)
    elif _parse_major_minor(pyav.version) < _MIN_PYAV_VERSION:
        yield Finding("PyAV", "problem", f"{pyav.version} is older than 17.1", fix)
    else:
        yield Finding("PyAV", "ok", f"{pyav.version}, with the codecs {', '.join(pyav.features)}")


def _check_gstreamer(system: SystemInfo) -> Iterator[Finding]:
    if system.opencv.error:
        return
    if "GStreamer" not in system.opencv.features:
        detail = "not in this OpenCV; csi:// cameras and pipelines need it, and files, RTSP and USB cameras do not"
        fix = (
            get_opencv_install_command(system.jetson)
            if system.jetson
            else "use an OpenCV 4.8 or newer that was built with it"
        )
        yield Finding("GStreamer", _get_missing_feature_level(system), detail, fix)
    elif system.missing_gstreamer_elements:
        fix = "sudo apt install nvidia-l4t-gstreamer gstreamer1.0-plugins-good gstreamer1.0-plugins-bad"
        yield Finding("GStreamer", "problem", f"has no {', '.join(system.missing_gstreamer_elements)}", fix)
    else:
        yield Finding("GStreamer", "ok", "in this OpenCV")


def _check_onnxruntime(system: SystemInfo) -> Iterator[Finding]:
    runtime, topic = system.onnxruntime, "ONNX Runtime"
    fix = get_onnxruntime_install_command(system.jetson, gpu=system.gpu is not None)
    providers = ", ".join(name.removesuffix("ExecutionProvider") for name in runtime.features)
    summary = f"{runtime.version}, with {providers}"
    if runtime.error:
        yield Finding(topic, "problem", f"cannot be imported: {runtime.error}", fix)
    elif all(name in system.package_versions for name in ONNXRUNTIME_PACKAGES):
        yield Finding(topic, "problem", "onnxruntime and onnxruntime-gpu overwrite each other's files", fix)
    elif _parse_major_minor(runtime.version) < _MIN_ONNXRUNTIME_VERSION:
        yield Finding(topic, "problem", f"{runtime.version} is older than 1.17", fix)
    elif CUDA_PROVIDER not in runtime.features and (system.gpu or system.jetson):
        yield Finding(topic, _get_missing_feature_level(system), f"{summary}: it cannot use the GPU", fix)
    else:
        yield Finding(topic, "ok", summary)


def _check_tensorrt(system: SystemInfo) -> Iterator[Finding]:
    if not system.gpu:
        return
    if not system.tensorrt_versions:
        fix = get_tensorrt_install_command(system.jetson)
        yield Finding("TensorRT", _get_missing_feature_level(system), "libnvinfer cannot be loaded", fix)
    elif CUDA_PROVIDER in system.onnxruntime.features and TENSORRT_PROVIDER not in system.onnxruntime.features:
        fix = get_onnxruntime_install_command(system.jetson, gpu=True)
        yield Finding("TensorRT", "note", "this ONNX Runtime was built without it", fix)
    else:
        yield Finding("TensorRT", "ok", " and ".join(system.tensorrt_versions))


def _check_triton(system: SystemInfo) -> Iterator[Finding]:
    if not system.gpu:
        return
    torch, jetson = system.torch, system.jetson
    fix = 'pip install ".[triton]" in the checkout'
    if jetson:
        fix = f"pip install torch triton --index-url {jetson.wheel_index_url} && {fix}"
    if torch and "CUDA" not in torch.features:
        detail = (
            f"PyTorch cannot be imported: {torch.error}" if torch.error else f"PyTorch {torch.version} detects no GPU"
        )
        yield Finding("Triton", "note", detail, f"pip uninstall -y torch && {fix}")
    elif torch and "triton" in system.package_versions:
        yield Finding("Triton", "ok", f"{system.package_versions['triton']}, with PyTorch {torch.version}")
    else:
        yield Finding("Triton", "note", "not installed; only the triton backend needs it", fix)
