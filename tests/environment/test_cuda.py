"""The CUDA driver and TensorRT queries, on stub libraries."""

import shutil
import subprocess

import pytest

from edgeheads.environment import cuda


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_driver_and_tensorrt_are_queried_through_their_c_apis(tmp_path, monkeypatch):
    (tmp_path / "stub.c").write_text(
        """#include <string.h>
        int cuInit(unsigned flags) { return 0; }
        int cuDeviceGetCount(int *count) { *count = 1; return 0; }
        int cuDeviceGet(int *device, int ordinal) { *device = 0; return 0; }
        int cuDeviceGetName(char *name, int size, int device) { strncpy(name, "Orin", size); return 0; }
        int cuDriverGetVersion(int *version) { *version = 12060; return 0; }
        int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 8 : 7; return 0; }
        int getInferLibVersion(void) { return VERSION; }"""
    )
    for name, version in (("libcuda.so.1", 0), ("libnvinfer.so.8", 8602), ("libnvinfer.so.10", 101302)):
        subprocess.run(
            ["cc", "-shared", "-fPIC", f"-DVERSION={version}", "stub.c", "-o", name], cwd=tmp_path, check=True
        )
    load_library = cuda.ctypes.CDLL
    monkeypatch.setattr(cuda.ctypes, "CDLL", lambda name: load_library(str(tmp_path / name)))
    assert cuda.get_default_gpu() == ("Orin", "8.7", "12.6")
    assert cuda.find_tensorrt_versions() == ("8.6.2", "10.13.2")
