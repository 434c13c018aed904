"""Detection of an NVIDIA Jetson and its JetPack version."""

from __future__ import annotations

import platform
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_RELEASE_FILE = Path("/etc/nv_tegra_release")
_MODEL_FILE = Path("/proc/device-tree/model")
_JETPACK_7_MIN_RELEASE = 38  # the major version of Jetson Linux


@dataclass(frozen=True)
class Jetson:
    """A Jetson module. A container may hide both attributes, which then have their defaults.

    Attributes:
        model: The model name in the device tree.
        release: The version of Jetson Linux, such as (36, 4).
    """

    model: str = "Jetson"
    release: tuple[int, int] | None = None

    @property
    def jetpack_version(self) -> int:
        """6 or 7. Without `release` it is inferred from the Python version: JetPack 6 has Python 3.10."""
        is_jetpack_7 = self.release[0] >= _JETPACK_7_MIN_RELEASE if self.release else sys.version_info >= (3, 12)
        return 7 if is_jetpack_7 else 6

    @property
    def wheel_index_url(self) -> str:
        """The index of NVIDIA's Jetson AI Lab with this release's GPU builds of ONNX Runtime, PyTorch and Triton."""
        jetpack_6_path = "jp6/cu122" if self.release and self.release < (36, 4) else "jp6/cu126"
        return f"https://pypi.jetson-ai-lab.io/{'sbsa/cu130' if self.jetpack_version == 7 else jetpack_6_path}"


def find_jetson() -> Jetson | None:
    """Return the Jetson that this process runs on, or None on any other platform."""
    if "tegra" not in platform.release():  # the same condition as the environment markers in pyproject.toml
        return None
    model, release = "Jetson", None
    with suppress(OSError):
        model = _MODEL_FILE.read_text(errors="replace").strip("\0\n ")
    with suppress(OSError):
        if match := re.search(r"R(\d+) .*?REVISION: (\d+)", _RELEASE_FILE.read_text(errors="replace")):
            release = int(match[1]), int(match[2])
    return Jetson(model, release)
