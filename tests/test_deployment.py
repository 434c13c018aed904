"""Deployment guarantees: JetPack's libraries are kept, no socket is opened, and model files cannot run code."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from edgeheads import Detector, InputError
from edgeheads.model.artifacts import WEIGHTS_FILE, resolve_model_directory
from edgeheads.samples import PORTRAIT

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def select_requirements(release, python, *extras):
    environment = {"platform_release": release, "python_version": python, "sys_platform": "linux"}
    lines = PROJECT["dependencies"] + [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    return [
        requirement
        for requirement in map(Requirement, lines)
        if not requirement.marker or requirement.marker.evaluate(environment)
    ]


def allows_version(requirements, name, version):
    return all(version in requirement.specifier for requirement in requirements if requirement.name == name)


@pytest.mark.parametrize(("release", "python"), [("5.15.148-tegra", "3.10"), ("6.8.12-tegra", "3.12")])
def test_jetson_install_keeps_system_opencv_and_onnxruntime(release, python):
    requirements = select_requirements(release, python, "mqtt", "eval", "export", "train", "triton")
    assert not [requirement for requirement in requirements if requirement.name.startswith(("opencv", "onnxruntime"))]
    assert allows_version(requirements, "numpy", "1.26.4") and allows_version(requirements, "triton", "3.4.0")
    assert allows_version(requirements, "numpy", "2.0.0") == (python != "3.10")


def test_other_platforms_install_opencv_and_onnxruntime():
    requirements = select_requirements("6.8.0-generic", "3.10")
    assert {"opencv-python-headless", "onnxruntime"} <= {requirement.name for requirement in requirements}
    assert allows_version(requirements, "numpy", "2.0.0")


def run_with_broken_module(module, directory, *arguments):
    """Run Python with a `module` whose import fails, as if it were missing or built for another NumPy."""
    (directory / f"{module}.py").write_text("raise ImportError('numpy.core.multiarray failed to import')")
    path = os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(("module", "name"), [("cv2", "OpenCV"), ("onnxruntime", "ONNX Runtime")])
def test_missing_library_error_gives_install_command(tmp_path, module, name):
    on_jetson = "import platform, sys; platform.release = lambda: '5.15.148-tegra'; "
    install_command = "apt install nvidia-opencv" if module == "cv2" else "--index-url https://pypi.jetson-ai-lab.io/"
    library = run_with_broken_module(
        module, tmp_path, "-c", on_jetson + "import edgeheads; edgeheads.Detector(backend='cpu')"
    )
    last_line = library.stderr.splitlines()[-1]
    assert f"UnavailableError: cannot import {name}" in last_line and install_command in last_line

    command = run_with_broken_module(module, tmp_path, "-m", "edgeheads", "detect", PORTRAIT, "--backend", "cpu")
    (line,) = command.stderr.splitlines()
    assert command.returncode == 1 and f"cannot import {name}" in line and "pip install" in line

    doctor = run_with_broken_module(module, tmp_path, "-m", "edgeheads", "doctor", "--json")
    (finding,) = (row for row in map(json.loads, doctor.stdout.splitlines()) if row["topic"] == name)
    assert doctor.returncode == 1 and finding["level"] == "problem" and finding["fix"]


def test_diagnostics_import_without_opencv_or_onnxruntime():
    program = """if True:
        import sys
        from importlib import import_module
        sys.modules["cv2"] = sys.modules["onnxruntime"] = None
        for name in ("system_info", "checks"):
            import_module(f"edgeheads.diagnostics.{name}")
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_entry_point_reports_missing_opencv(tmp_path):
    program = """if True:
        import edgeheads
        from edgeheads.cli.main import main
        imports = ["import edgeheads.labels", "import edgeheads.video"]
        for line in [f"edgeheads.{name}" for name in edgeheads.__all__] + imports:
            try:
                exec(line)
            except edgeheads.UnavailableError:
                print(line)
        for subcommand in ("track", "eval", "anchors", "bench"):
            assert main([subcommand, "x"]) == 1
    """
    result = run_with_broken_module("cv2", tmp_path, "-c", program)
    assert result.returncode == 0 and "TemporalConsistency" in result.stdout, result.stderr
    assert result.stderr.count("error: cannot import OpenCV") == result.stderr.count("\n") == 4


def test_no_gpl_dependency_outside_bench_extra():
    extras = set(PROJECT["optional-dependencies"]) - {"bench"}
    pending, licenses = [requirement.name for requirement in select_requirements("generic", "3.11", *extras)], {}
    while pending:
        name = pending.pop()
        if name not in licenses:
            with suppress(metadata.PackageNotFoundError):
                package_metadata = metadata.metadata(name)
                licenses[name] = str([package_metadata.get_all(key) for key in ("License-Expression", "Classifier")])
                requirements = map(Requirement, metadata.requires(name) or ())
                pending += [
                    requirement.name
                    for requirement in requirements
                    if not requirement.marker or requirement.marker.evaluate({"extra": ""})
                ]
    assert "pydantic-core" in {name.replace("_", "-") for name in licenses}
    # The LGPL allows linking, and a license "WITH" an exception is GCC's runtime.
    assert not [name for name, text in licenses.items() if re.search(r"\bA?GPL(?!\S* WITH)", text)]
    # PyAV is BSD, but its wheels bundle x264, so the manual must tell redistributors how to avoid it.
    assert "av" in licenses and "--no-binary av" in (ROOT / "docs/cameras.md").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, which also traces C libraries")
def test_no_network_socket_is_opened(tmp_path):
    def count_sockets(code):
        log = tmp_path / "calls"
        trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=socket", "-o", log]
        if subprocess.run([*trace, "true"], capture_output=True).returncode:
            pytest.skip("this host does not allow ptrace")
        subprocess.run([*trace, sys.executable, "-c", code], check=True, capture_output=True)
        return log.read_text().count("AF_INET")

    assert count_sockets("import socket; socket.socket().close()") == 1
    program = f"""if True:
        from itertools import islice
        from edgeheads import Detector
        from edgeheads.cli.main import main
        assert main(["detect", {str(PORTRAIT)!r}]) == 0
        main(["doctor"])
        with Detector().stream({str(ROOT / "samples" / "pedestrians.mp4")!r}) as stream:
            assert len(list(islice(stream, 3))) == 3
    """
    assert count_sockets(program) == 0


class PicklePayload:
    """Creates a directory when it is unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize(
    ("backend", "file"), [("cpu", "int8.onnx"), ("cpu", "model.json"), ("reference", WEIGHTS_FILE)]
)
def test_pickle_in_model_directory_is_rejected_without_execution(tmp_path, backend, file):
    if backend == "reference":
        pytest.importorskip("torch")
    model = Path(shutil.copytree(resolve_model_directory("nano"), tmp_path / "model"))
    (model / file).write_bytes(pickle.dumps(PicklePayload(tmp_path / "ran")))
    with pytest.raises(InputError, match=file):
        Detector(model, backend)
    assert not (tmp_path / "ran").exists()
