"""`edgeheads doctor` on simulated systems and on the host."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from edgeheads.cli.main import main
from edgeheads.diagnostics import system_info
from edgeheads.diagnostics.checks import check_backends, check_system
from edgeheads.diagnostics.system_info import LibraryInfo, SystemInfo
from edgeheads.environment.cuda import Gpu, get_default_gpu
from edgeheads.environment.jetson import Jetson

CPU_RUNTIME = LibraryInfo("1.23.0", ("CPUExecutionProvider",))
GPU_RUNTIME = LibraryInfo("1.23.0", ("TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"))
PYPI_OPENCV = LibraryInfo("4.11.0", ("FFmpeg",))
ORIN = SystemInfo(
    platform="Linux aarch64, Python 3.10.12",
    jetson=Jetson("NVIDIA Jetson Orin Nano", (36, 4)),
    gpu=Gpu("Orin", "8.7", "12.6"),
    package_versions={"numpy": "1.26.4", "onnxruntime-gpu": "1.23.0"},
    is_isolated_venv=False,
    opencv=LibraryInfo("4.8.0", ("FFmpeg", "GStreamer")),
    onnxruntime=GPU_RUNTIME,
    tensorrt_versions=("10.3.0",),
)
LAPTOP = SystemInfo(
    "Linux x86_64", None, None, {"numpy": "2.2.0", "onnxruntime": "1.23.0"}, True, PYPI_OPENCV, CPU_RUNTIME
)
THOR = replace(ORIN, jetson=Jetson("Thor", (38, 2)), package_versions={"numpy": "2.2.0"})


def override(base, packages=(), **fields):
    return replace(base, package_versions={**base.package_versions, **dict(packages)}, **fields)


@pytest.mark.parametrize("system", [ORIN, THOR, LAPTOP])
def test_working_system_has_no_problem(system):
    assert {finding.level for finding in check_system(system)} == {"ok", "note"}


@pytest.mark.parametrize(
    ("system", "topic", "level", "fix"),
    [
        (override(LAPTOP, pyav=LibraryInfo(error="No module named av")), "PyAV", "problem", "av>=17.1"),
        (override(LAPTOP, pyav=LibraryInfo("12.3.0")), "PyAV", "problem", "av>=17.1"),
        (override(ORIN, gpu=None), "GPU", "problem", "--runtime nvidia"),
        (override(ORIN, {"numpy": "2.2.0"}), "NumPy", "problem", 'pip install "numpy>=1.26,<2"'),
        (override(LAPTOP, {"numpy": "1.21.5"}), "NumPy", "problem", 'pip install "numpy>=1.26"'),
        (override(ORIN, {"opencv-python": "4.11"}, opencv=PYPI_OPENCV), "OpenCV", "problem", "-y opencv-python"),
        (override(ORIN, opencv=LibraryInfo(error="no"), is_isolated_venv=True), "OpenCV", "problem", "python3 -m venv"),
        (override(ORIN, opencv=LibraryInfo(error="no")), "OpenCV", "problem", "apt install nvidia-opencv"),
        (override(ORIN, opencv=LibraryInfo("4.5.4", ("GStreamer",))), "OpenCV", "problem", "apt install nvidia-opencv"),
        (override(LAPTOP, opencv=LibraryInfo(error="libGL.so.1")), "OpenCV", "problem", "opencv-python-headless"),
        (override(LAPTOP, {"opencv-python": "4.9", "opencv-python-headless": "5.0"}), "OpenCV", "problem", "uninstall"),
        (override(LAPTOP, {"opencv-python": "5.0", "opencv-python-headless": "5.0"}), "OpenCV", "note", "uninstall"),
        (override(ORIN, opencv=PYPI_OPENCV), "GStreamer", "problem", "nvidia-opencv"),
        (override(ORIN, missing_gstreamer_elements=("nvvidconv",)), "GStreamer", "problem", "nvidia-l4t-gstreamer"),
        (override(ORIN, {"onnxruntime": "1.23.0"}), "ONNX Runtime", "problem", "-y onnxruntime onnxruntime-gpu &&"),
        (override(ORIN, onnxruntime=CPU_RUNTIME), "ONNX Runtime", "problem", '"numpy<2" --index-url'),
        (override(ORIN, onnxruntime=LibraryInfo(error="no")), "ONNX Runtime", "problem", "jp6/cu126"),
        (override(THOR, onnxruntime=LibraryInfo(error="no")), "ONNX Runtime", "problem", "onnxruntime-gpu --index-url"),
        (override(LAPTOP, onnxruntime=LibraryInfo("1.9.0")), "ONNX Runtime", "problem", "pip install onnxruntime"),
        (override(LAPTOP, gpu=ORIN.gpu), "ONNX Runtime", "note", "pip install onnxruntime-gpu"),
        (override(ORIN, tensorrt_versions=()), "TensorRT", "problem", "nvidia-jetpack"),
        (
            override(ORIN, torch=LibraryInfo("2.8.0+cpu")),
            "Triton",
            "note",
            "pip uninstall -y torch && pip install torch",
        ),
    ],
)
def test_misconfiguration_is_reported_with_its_fix(system, topic, level, fix):
    (finding,) = (finding for finding in check_system(system) if finding.topic == topic)
    assert finding.level == level and fix in finding.fix


@pytest.mark.skipif(get_default_gpu() is not None, reason="the provider may load here")
def test_listed_provider_that_fails_to_load_is_reported():
    assert [(finding.topic, finding.level) for finding in check_backends(ORIN)] == [
        ("cpu backend", "ok"),
        ("cuda backend", "problem"),
    ]


def test_doctor_reports_host_system(capsys):
    exit_code = main(["doctor", "--json"])
    levels = {row["topic"]: row["level"] for row in map(json.loads, capsys.readouterr().out.splitlines())}
    assert levels["cpu backend"] == "ok" and {"Board", "GPU", "OpenCV", "GStreamer", "ONNX Runtime"} < set(levels)
    assert exit_code == ("problem" in levels.values())


def test_doctor_prints_fix_and_exits_with_1(capsys, monkeypatch):
    monkeypatch.setattr(
        system_info, "collect_system_info", lambda: override(ORIN, onnxruntime=LibraryInfo(error="No module"))
    )
    assert main(["doctor"]) == 1
    output = capsys.readouterr().out
    assert "NVIDIA Jetson Orin Nano, Jetson Linux 36.4" in output and "fix: pip uninstall" in output


@pytest.mark.parametrize("version", ["4.8.0-dev", "4.10.0-openvino", "4.11.0.86", "5.0.0rc1"])
def test_opencv_version_suffix_is_accepted(version):
    system = override(LAPTOP, opencv=LibraryInfo(version, ("FFmpeg",)))
    assert [finding.level for finding in check_system(system) if finding.topic == "OpenCV"] == ["ok"]


def test_diagnostics_import_without_opencv_and_onnx_runtime():
    program = (
        "import sys; sys.modules.update(cv2=None, onnxruntime=None, onnx=None);"
        "from edgeheads.diagnostics import benchmark, checks, system_info"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
