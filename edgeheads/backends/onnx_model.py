"""Reading an exported ONNX model and its manifest, without a session and without the `onnx` package."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from edgeheads.backends.base import PRECISIONS, Precision
from edgeheads.model.artifacts import ONNX_METADATA_KEY, TENSORRT_INT8_FILE
from edgeheads.model.manifest import Manifest
from edgeheads.utils.errors import InputError, UnavailableError

# Field numbers in onnx.proto: ModelProto.metadata_props, and the two of StringStringEntryProto.
_METADATA_FIELD, _KEY_FIELD, _VALUE_FIELD = 14, 1, 2
# Protobuf wire types: https://protobuf.dev/programming-guides/encoding/
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTE_COUNTS = {1: 8, 5: 4}
_MAX_VARINT_BYTES = 10


@dataclass(frozen=True)
class OnnxModel:
    """An ONNX file in memory. Given bytes, ONNX Runtime cannot follow a model's references to other files."""

    path: Path
    data: bytes = field(repr=False)
    manifest: Manifest
    precision: Precision


def read_directory_model(model_directory: Path, file_name: str, precision: Precision) -> OnnxModel:
    """Read one ONNX file of a model directory, with the directory's manifest.

    Args:
        model_directory: The directory that contains the manifest.
        file_name: The name of the ONNX file.
        precision: The precision that `file_name` implies.

    Raises:
        UnavailableError: The file has not been exported.
        InputError: The file is unreadable, or the manifest is invalid.
    """
    path = model_directory / file_name
    if not path.is_file():
        target = " --target jetson" if file_name == TENSORRT_INT8_FILE else ""
        raise UnavailableError(f"{path} is missing: edgeheads export{target} writes it")
    return OnnxModel(path, _read_file(path), Manifest.load(model_directory), precision)


def read_standalone_model(path: Path, expected_precision: Precision | None) -> OnnxModel:
    """Read a standalone ONNX file, with the manifest and the precision in its metadata.

    Args:
        path: A file written by `edgeheads export`.
        expected_precision: The precision that the file must have, or None for any.

    Raises:
        InputError: The file is unreadable or malformed, has no valid manifest, or has another precision.
    """
    data = _read_file(path)
    try:
        metadata = parse_metadata(data)
    except ValueError as error:
        raise InputError(f"{path}: unusable ONNX file: {error}") from error
    if ONNX_METADATA_KEY not in metadata:
        raise InputError(f"{path}: not a file from edgeheads export: its metadata has no {ONNX_METADATA_KEY!r} entry")
    manifest = Manifest.from_json(metadata[ONNX_METADATA_KEY], path)
    precision = metadata.get("precision", "fp32")
    if precision not in PRECISIONS:
        raise InputError(f"{path}: metadata 'precision' must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    if expected_precision not in (None, precision):
        raise InputError(f"{path}: the file is {precision}, not {expected_precision}")
    return OnnxModel(path, data, manifest, precision)


def parse_metadata(data: bytes) -> dict[str, str]:
    """Return the `metadata_props` of a serialized `ModelProto`. The graph is skipped, not parsed.

    Raises:
        ValueError: `data` is empty, truncated or not a protobuf message.
    """
    if not data:
        raise ValueError("the file is empty")
    entries = (dict(_iterate_fields(value)) for number, value in _iterate_fields(data) if number == _METADATA_FIELD)
    return {str(entry.get(_KEY_FIELD, b""), "utf-8"): str(entry.get(_VALUE_FIELD, b""), "utf-8") for entry in entries}


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _iterate_fields(message: bytes | memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the field number and the payload of each length-delimited field of a protobuf message."""
    remaining = memoryview(message)
    while remaining:
        tag, remaining = _split_varint(remaining)
        field_number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            _, remaining = _split_varint(remaining)
            continue
        if wire_type == _LENGTH_DELIMITED:
            byte_count, remaining = _split_varint(remaining)
        elif wire_type in _FIXED_BYTE_COUNTS:
            byte_count = _FIXED_BYTE_COUNTS[wire_type]
        else:
            raise ValueError(f"protobuf field {field_number} has the unsupported wire type {wire_type}")
        if byte_count > len(remaining):
            raise ValueError(f"protobuf field {field_number} has {len(remaining)} of its {byte_count} bytes")
        if wire_type == _LENGTH_DELIMITED:
            yield field_number, remaining[:byte_count]
        remaining = remaining[byte_count:]


def _split_varint(buffer: memoryview) -> tuple[int, memoryview]:
    """Return the base-128 integer at the start of `buffer`, and the bytes after it."""
    value = 0
    for index, byte in enumerate(buffer[:_MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, buffer[index + 1 :]
    raise ValueError("a protobuf varint is not terminated")
