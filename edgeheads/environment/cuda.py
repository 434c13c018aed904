"""Queries of the CUDA driver and TensorRT through their C APIs, so that no framework has to be imported."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from typing import NamedTuple

_DRIVER_LIBRARY = "libcuda.so.1"
_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_TENSORRT_MAJOR_VERSIONS = range(8, 16)


class Gpu(NamedTuple):
    """A GPU's name, its compute capability such as "8.7", and the newest CUDA version that its driver supports."""

    name: str
    capability: str
    cuda_version: str


def has_gpu() -> bool:
    """Return whether the CUDA driver reports a device. Asking PyTorch would take seconds and hundreds of megabytes."""
    try:
        driver = ctypes.CDLL(_DRIVER_LIBRARY)
    except OSError:
        return False
    device_count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(device_count)) == 0 and device_count.value > 0


def get_default_gpu() -> Gpu | None:
    """Return device 0, which the backends use, or None if there is no GPU. CUDA_VISIBLE_DEVICES selects it."""
    if not has_gpu():
        return None
    driver, name = ctypes.CDLL(_DRIVER_LIBRARY), ctypes.create_string_buffer(256)
    device, version, major, minor = (ctypes.c_int() for _ in range(4))
    driver.cuDeviceGet(ctypes.byref(device), 0)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDriverGetVersion(ctypes.byref(version))
    for value, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, device)
    cuda_version = f"{version.value // 1000}.{version.value % 1000 // 10}"
    return Gpu(name.value.decode(errors="replace"), f"{major.value}.{minor.value}", cuda_version)


def find_tensorrt_versions() -> tuple[str, ...]:
    """Return the version of each loadable TensorRT. ONNX Runtime uses the major version that it was built for."""
    versions = []
    for major in _TENSORRT_MAJOR_VERSIONS:
        with suppress(OSError):
            encoded_version = ctypes.CDLL(f"libnvinfer.so.{major}").getInferLibVersion()
            minor, patch = divmod(encoded_version % (1000 if major < 10 else 10000), 100)
            versions.append(f"{major}.{minor}.{patch}")
    return tuple(versions)
