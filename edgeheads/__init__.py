"""Detect, track and count human heads."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from edgeheads.utils.errors import EdgeheadsError, InputError, UnavailableError

if TYPE_CHECKING:
    from edgeheads.counting import LineCounter, Zone
    from edgeheads.ops.anchors import kmeans_anchors
    from edgeheads.ops.nms import nms
    from edgeheads.pipeline.detector import Detector
    from edgeheads.structures.detections import Detections
    from edgeheads.structures.frame import Frame
    from edgeheads.temporal import TemporalConsistency, optical_flow

# ONNX Runtime reads this when it is imported, and otherwise sends telemetry.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = [
    "Detections",
    "Detector",
    "EdgeheadsError",
    "Frame",
    "InputError",
    "LineCounter",
    "TemporalConsistency",
    "UnavailableError",
    "Zone",
    "kmeans_anchors",
    "nms",
    "optical_flow",
]

# Each name is imported on first access, so that `import edgeheads` loads no OpenCV, ONNX Runtime or Numba.
_LAZY_IMPORTS = {
    "Detections": "structures.detections",
    "Detector": "pipeline.detector",
    "Frame": "structures.frame",
    "LineCounter": "counting",
    "TemporalConsistency": "temporal",
    "Zone": "counting",
    "kmeans_anchors": "ops.anchors",
    "nms": "ops.nms",
    "optical_flow": "temporal",
}

if not TYPE_CHECKING:  # with a module __getattr__, a type checker would accept any misspelled name

    def __getattr__(name: str) -> Any:
        if name not in _LAZY_IMPORTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_LAZY_IMPORTS[name]}"), name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
