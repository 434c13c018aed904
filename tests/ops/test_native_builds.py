"""The C++ kernels outside Python: under the sanitizers, and on aarch64 through qemu-user."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = [ROOT / "tests/ops/native/fuzz_kernels.cpp", ROOT / "csrc/nms.cpp", ROOT / "csrc/kmeans.cpp"]
# The flags of the real build, so that removing one that the results depend on fails these tests.
FLAGS = re.search(r"target_compile_options\(_native PRIVATE (.*)\)", (ROOT / "CMakeLists.txt").read_text())[1].split()


def build_and_run(build_directory, compiler, *flags, runner=()):
    for tool in (compiler, *runner):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    program = build_directory / "fuzz_kernels"
    subprocess.run([compiler, "-std=c++17", *FLAGS, *flags, "-I", ROOT / "csrc", *SOURCES, "-o", program], check=True)
    result = subprocess.run([*runner, program], capture_output=True, text=True, timeout=600)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


@pytest.fixture(scope="module")
def native_output(tmp_path_factory):
    lines = build_and_run(tmp_path_factory.mktemp("native"), "g++", "-O3")
    assert len(lines) == 900 and 50 < sum("rejected" in line for line in lines) < 300
    return lines


def test_sanitizers_report_no_error(native_output, tmp_path):
    if not Path(subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()).exists():
        pytest.skip("g++ has no sanitizer libraries")
    flags = ["-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    assert build_and_run(tmp_path, "g++", *flags, "-D_GLIBCXX_ASSERTIONS") == native_output


def test_aarch64_output_is_bit_identical(native_output, tmp_path):
    assert build_and_run(tmp_path, "aarch64-linux-gnu-g++", "-O3", "-static", runner=["qemu-aarch64"]) == native_output
