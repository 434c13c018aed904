"""Builds the C++ extension through CMake. The metadata is in pyproject.toml."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pybind11
from setuptools import Extension, find_namespace_packages, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


class CMakeBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        options = [
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={Path(self.get_ext_fullpath(extension.name)).resolve().parent}",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
        ]
        # A persistent CMake cache would refer to the tools of an earlier isolated build, which pip has deleted.
        with tempfile.TemporaryDirectory() as build_path:
            subprocess.run(["cmake", "-G", "Ninja", "-S", ROOT, "-B", build_path, *options], check=True)
            subprocess.run(["cmake", "--build", build_path], check=True)


setup(
    # This follows the symlinks edgeheads/kernels and edgeheads/export, so `edgeheads` is the only top-level package.
    packages=find_namespace_packages(include=["edgeheads", "edgeheads.*"], exclude=["*.__pycache__"]),
    package_data={
        "": ["py.typed", "*.pyi", "*.json", "*.onnx", "*.safetensors", "*.jpg", "*.png", "*.md"],
        "edgeheads.anonymization": ["*.html"],
        "edgeheads.imaging.fonts": ["*.xz"],
        "edgeheads.pages": ["*.css"],
        "edgeheads.audit.static": ["*.html", "*.css", "*.js"],
    },
    include_package_data=False,
    ext_modules=[Extension("edgeheads._native", sources=[])],
    cmdclass={"build_ext": CMakeBuild},
)
