"""The files of a model directory, and the names inside its ONNX files."""

from __future__ import annotations

from pathlib import Path

from edgeheads.utils.errors import InputError

MANIFEST_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
ONNX_FILES = {"fp32": "fp32.onnx", "fp16": "fp16.onnx", "int8": "int8.onnx"}
"""File names by precision. The INT8 file is quantized for ONNX Runtime's CPU kernels."""
TENSORRT_INT8_FILE = "jetson-int8.onnx"

ONNX_INPUT_NAME, ONNX_OUTPUT_NAME = "pixels", "raw"
ONNX_METADATA_KEY = "edgeheads"

BUNDLED_DIRECTORY = Path(__file__).parents[1] / "weights"
BUNDLED_MODELS = ("nano", "small")


def resolve_model_directory(model: str | Path) -> Path:
    """Return the directory of `model`, which is a bundled model's name or a path.

    Raises:
        InputError: The directory has no manifest.
    """
    directory = BUNDLED_DIRECTORY / model if model in BUNDLED_MODELS else Path(model)
    if not (directory / MANIFEST_FILE).is_file():
        names = ", ".join(BUNDLED_MODELS)
        raise InputError(f"{model}: not a bundled model ({names}) or a directory that contains {MANIFEST_FILE}")
    return directory
