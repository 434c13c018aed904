"""The ONNX metadata reader, against ONNX Runtime's."""

import pytest

from edgeheads import InputError
from edgeheads.backends.onnx_model import parse_metadata, read_standalone_model
from edgeheads.backends.ort_session import create_cpu_session
from edgeheads.model.artifacts import ONNX_FILES, resolve_model_directory

NANO = resolve_model_directory("nano")


@pytest.mark.parametrize("file_name", ONNX_FILES.values())
def test_metadata_equals_onnx_runtime(file_name):
    data = (NANO / file_name).read_bytes()
    assert parse_metadata(data) == create_cpu_session(data, threads=1).get_modelmeta().custom_metadata_map != {}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the file is empty"),
        (b"\x08\x80", "varint is not terminated"),
        (b"\x3a\x05ab", "field 7 has 2 of its 5 bytes"),
        (b"\x0f", "unsupported wire type 7"),
        (b"\x72\x03\x0a\x01\xff", "utf-8"),
        (b"\x08\x09\x0d1234", "not a file from edgeheads export"),
    ],
)
def test_malformed_file_raises_input_error(tmp_path, data, cause):
    (tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(InputError, match=f"model.onnx: .*{cause}"):
        read_standalone_model(tmp_path / "model.onnx", None)
