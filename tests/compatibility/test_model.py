"""A released model directory loads, a released checkpoint resumes, and new files keep the released keys."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest

from edgeheads import Detector
from tests.compatibility import scenarios
from tests.compatibility.scenarios import FIXTURES, MODEL
from tests.compatibility.schema import assert_same_format

ONNX_FILES = ("fp32.onnx", "fp16.onnx", "int8.onnx")
CHECKPOINT_STEPS = 300


def assert_detects_disc(detector):
    detections = detector(scenarios.render_image((50, 70, 12)))
    np.testing.assert_allclose(detections.xyxy, [[38, 58, 63, 83]], atol=3)


def read_onnx_interface(path):
    """Return the name, type and shape of each input and output, and the metadata."""
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    tensors = [(tensor.name, tensor.type, tensor.shape) for tensor in session.get_inputs() + session.get_outputs()]
    return tensors, session.get_modelmeta().custom_metadata_map


@pytest.fixture(scope="module")
def resumed_model(tmp_path_factory):
    """The model directory that `train --resume` writes two steps after the released checkpoint."""
    for module in ("torch", "onnx"):
        pytest.importorskip(module)
    directory = tmp_path_factory.mktemp("resume")
    scenarios.write_dataset(directory / "dataset", 40)
    (directory / "model").mkdir()
    shutil.copy(FIXTURES / "checkpoint.safetensors", directory / "model")
    options = ["--steps", CHECKPOINT_STEPS + 2, "--crop", 96, "--device", "cpu"]
    scenarios.run_command(directory, "train", "dataset", "--out", "model", "--resume", *options)
    return directory / "model"


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_model_directory_loads_on_cpu(precision):
    detector, manifest = Detector(MODEL, "cpu", precision), json.loads((MODEL / "model.json").read_text())
    assert (detector.conf, detector.temporal_conf) == (manifest["conf"], manifest["temporal_conf"])
    assert_detects_disc(detector)


@pytest.mark.parametrize("name", ONNX_FILES)
def test_standalone_onnx_file_loads(tmp_path, name):
    detector = Detector(shutil.copy(MODEL / name, tmp_path / "renamed.onnx"), "cpu")
    assert f"{detector.precision}.onnx" == name
    assert_detects_disc(detector)


def test_weights_load_in_pytorch_and_match_released_onnx_file():
    pytest.importorskip("torch")
    image = scenarios.render_image((50, 70, 12), (100, 30, 9))
    actual, expected = Detector(MODEL, "reference")(image), Detector(MODEL, "cpu", "fp32")(image)
    assert len(expected) == 2
    np.testing.assert_allclose(actual.xyxy, expected.xyxy, atol=0.01)
    np.testing.assert_allclose(actual.scores, expected.scores, atol=0.001)


def test_training_resumes_from_checkpoint_weights(resumed_model):
    from safetensors.numpy import load_file

    actual, released = (load_file(directory / "weights.safetensors") for directory in (resumed_model, MODEL))
    assert actual.keys() == released.keys()
    for key, tensor in released.items():
        assert (actual[key].shape, actual[key].dtype) == (tensor.shape, tensor.dtype), key
    # The released weights are the checkpoint's moving average, which two steps at the final learning rate barely move.
    differences = [np.abs(actual[key] - tensor).max() for key, tensor in released.items() if tensor.ndim == 4]
    assert 0 < max(differences) < 0.01
    assert_detects_disc(Detector(resumed_model, "cpu"))


def test_written_manifest_keeps_released_keys(resumed_model):
    actual, released = (json.loads((directory / "model.json").read_text()) for directory in (resumed_model, MODEL))
    assert_same_format([actual], [released])


@pytest.mark.parametrize("name", ONNX_FILES)
def test_exported_onnx_file_keeps_tensors_and_metadata(resumed_model, name):
    tensors, metadata = read_onnx_interface(resumed_model / name)
    released_tensors, released_metadata = read_onnx_interface(MODEL / name)
    assert tensors == released_tensors
    assert released_metadata.keys() - metadata.keys() == set()
    assert metadata["precision"] == released_metadata["precision"]
    assert json.loads(metadata["levels"]) == json.loads(released_metadata["levels"])
    assert_same_format([json.loads(metadata["edgeheads"])], [json.loads(released_metadata["edgeheads"])])
