"""`edgeheads export` on the bundled model: its outputs, its failures, and the files that it must not change."""

import errno
import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from safetensors.torch import load_file, save_file

from edgeheads import Detector
from edgeheads.cli.main import main
from edgeheads.export import pipeline, validation
from edgeheads.export.calibration import collect_activation_statistics
from edgeheads.export.float_model import build_float_model
from edgeheads.export.pipeline import export_model
from edgeheads.export.tensorrt_rules import find_violations
from edgeheads.export.validation import Accuracy, ExportError
from edgeheads.imaging import read_image
from edgeheads.inference.preprocess import preprocess_regions
from edgeheads.labels import load_labels
from edgeheads.model.artifacts import BUNDLED_DIRECTORY, BUNDLED_MODELS, MANIFEST_FILE, WEIGHTS_FILE
from edgeheads.model.manifest import Manifest
from edgeheads.model.network import load_network
from edgeheads.samples import PORTRAIT
from edgeheads.utils.errors import InputError

ROOT = Path(__file__).parents[2]
ONNX_FILES = {"fp32.onnx", "fp16.onnx", "int8.onnx"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Grids of the portrait at several sizes, labeled by the reference network."""
    directory = tmp_path_factory.mktemp("dataset")
    (directory / "images").mkdir()
    reference = Detector(backend="reference")
    images, annotations = [], []
    for image_id, side in enumerate((80, 128, 160, 320)):
        tile = cv2.resize(cv2.imread(str(PORTRAIT)), (side, side), interpolation=cv2.INTER_AREA)
        image = np.tile(tile, (320 // side, 640 // side, 1))
        name = f"images/{image_id}.png"
        cv2.imwrite(str(directory / name), image)
        images.append({"id": image_id, "file_name": name, "height": image.shape[0], "width": image.shape[1]})
        for left, top, right, bottom in reference(image).xyxy.tolist():
            box = [left, top, right - left, bottom - top]
            annotations.append({"id": len(annotations), "image_id": image_id, "category_id": 1, "bbox": box})
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "head"}]}
    (directory / "train.json").write_text(json.dumps(coco))
    return directory


@pytest.fixture
def samples(dataset):
    return load_labels(dataset, "train")


@pytest.fixture
def model_directory(tmp_path):
    """A copy of nano with the files of a previous export."""
    directory = tmp_path / "my model"
    directory.mkdir()
    for name in (MANIFEST_FILE, WEIGHTS_FILE):
        shutil.copy(BUNDLED_DIRECTORY / "nano" / name, directory)
    for name in ONNX_FILES:
        (directory / name).write_text("stale")
    return directory


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def lower_int8_logits(monkeypatch, offset):
    build_model = pipeline.build_ort_int8_model

    def lower_logits(layer):
        return replace(layer, bias=layer.bias - np.resize(np.float32([0, 0, 0, 0, offset]), layer.bias.shape))

    def build_defective_model(layers, *arguments):
        return build_model([lower_logits(layer) if layer.is_output else layer for layer in layers], *arguments)

    monkeypatch.setattr(pipeline, "build_ort_int8_model", build_defective_model)


def test_bundled_model_is_exported_to_new_directory(dataset, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    original_files = read_files(BUNDLED_DIRECTORY / "nano")
    assert main(["export", "nano", str(dataset), "--target", "jetson"]) == 0
    assert read_files(BUNDLED_DIRECTORY / "nano") == original_files
    output_directory = tmp_path / "nano-export"
    assert set(read_files(output_directory)) == {MANIFEST_FILE, WEIGHTS_FILE, "jetson-int8.onnx", *ONNX_FILES}
    stdout = capsys.readouterr().out
    assert "trtexec --onnx=nano-export/jetson-int8.onnx --int8 --fp16 --shapes=pixels:1x384x640x3" in stdout
    expected = Detector(backend="reference")(PORTRAIT)
    for exported in (output_directory, output_directory / "fp32.onnx", output_directory / "jetson-int8.onnx"):
        heads = Detector(exported, "cpu")(PORTRAIT)
        np.testing.assert_allclose(heads.xyxy[0], expected.xyxy[0], atol=10)
        assert heads.scores[0] == pytest.approx(expected.scores[0], abs=0.08)


def test_export_accepts_only_unlabeled_images(model_directory, dataset, capsys):
    assert main(["export", str(model_directory), "--images", str(dataset / "images")]) == 0
    assert "4 images with 0 labeled heads" in capsys.readouterr().out
    assert len(Detector(model_directory, "cpu")(PORTRAIT)) >= 1


def test_calibration_on_dark_empty_scene_preserves_scores(model_directory, tmp_path):
    cv2.imwrite(str(tmp_path / "night.png"), np.random.default_rng(0).integers(10, 20, (360, 640, 3), np.uint8))
    assert main(["export", str(model_directory), "--images", str(tmp_path / "night.png")]) == 0
    actual, expected = (Detector(model_directory, "cpu", precision)(PORTRAIT) for precision in ("int8", "fp32"))
    assert actual.scores[0] == pytest.approx(expected.scores[0], abs=0.08)


def test_corrupt_image_is_reported_and_skipped(model_directory, tmp_path, capsys):
    corrupt_path = tmp_path / "truncated.jpg"
    corrupt_path.write_bytes(PORTRAIT.read_bytes()[:2000])
    assert main(["export", str(model_directory), "--images", str(corrupt_path)]) != 0
    assert "none of the images can be read" in capsys.readouterr().err
    assert main(["export", str(model_directory), "--images", str(corrupt_path), "--images", str(PORTRAIT)]) == 0
    stdout, stderr = capsys.readouterr()
    assert "checked on 1 " in stdout and stderr.count("truncated.jpg") == 1


def test_existing_tensorrt_file_is_rebuilt(model_directory, samples):
    (model_directory / "jetson-int8.onnx").write_text("stale")
    report = export_model(model_directory, samples)
    assert report.accuracy["jetson-int8.onnx"].agreement > 0.85
    assert find_violations(onnx.load(model_directory / "jetson-int8.onnx")) == []


@pytest.mark.parametrize("labeled", [True, False])
def test_model_without_detections_fails_and_changes_no_file(model_directory, samples, monkeypatch, labeled):
    lower_int8_logits(monkeypatch, 20)
    if not labeled:
        samples = [replace(sample, boxes=sample.boxes[:0]) for sample in samples]
    original_files = read_files(model_directory)
    with pytest.raises(ExportError, match=f"int8.onnx loses accuracy: {'AP50 falls' if labeled else 'its agreement'}"):
        export_model(model_directory, samples)
    assert read_files(model_directory) == original_files


def test_uniformly_lower_scores_fail_agreement_check(model_directory, samples, monkeypatch):
    """AP is invariant to this error, although every count would be too low."""
    lower_int8_logits(monkeypatch, 1.5)
    with pytest.raises(ExportError, match="its agreement with FP32"):
        export_model(model_directory, samples)


@pytest.mark.parametrize(
    ("builder_name", "defective_builder", "message"),
    [
        (
            "build_ort_int8_model",
            lambda layers, manifest, _: build_float_model(layers, manifest),
            "only 0 of .* run in integers",
        ),
        ("build_tensorrt_int8_model", pipeline.build_ort_int8_model, "jetson-int8.onnx violates TensorRT's rules"),
        (
            "build_float_model",
            lambda layers, *arguments, **options: build_float_model(
                [replace(layer, bias=layer.bias + 0.01) for layer in layers], *arguments, **options
            ),
            "differs from the PyTorch reference",
        ),
    ],
)
def test_defective_graph_fails_validation(
    model_directory, samples, monkeypatch, builder_name, defective_builder, message
):
    monkeypatch.setattr(pipeline, builder_name, defective_builder)
    with pytest.raises(ExportError, match=message):
        export_model(model_directory, samples[:1], "jetson")


@pytest.mark.parametrize("value", [1e6, float("nan")])
def test_diverged_weights_fail_range_check(model_directory, samples, value):
    weights = {name: tensor.clone() for name, tensor in load_file(model_directory / WEIGHTS_FILE).items()}
    weights["top.norm.bias"][0] = value
    save_file(weights, model_directory / WEIGHTS_FILE)
    with pytest.raises(ExportError, match="layer top .* did the training diverge"):
        export_model(model_directory, samples[:1])


def test_full_disk_changes_no_file(model_directory, samples, monkeypatch):
    def write_until_disk_full(path, data):
        if path.name == "int8.onnx":
            raise OSError(errno.ENOSPC, "No space left on device")
        path.write_bytes(data)

    monkeypatch.setattr(pipeline, "write_atomically", write_until_disk_full)
    original_files = read_files(model_directory)
    with pytest.raises(OSError, match="No space left.*my model"):
        export_model(model_directory, samples[:1])
    assert read_files(model_directory) == original_files


def test_another_model_is_not_overwritten(model_directory, samples):
    (model_directory / WEIGHTS_FILE).write_text("hours of training")
    original_files = read_files(model_directory)
    with pytest.raises(InputError, match="contains another model"):
        export_model(BUNDLED_DIRECTORY / "nano", samples, output=model_directory)
    assert read_files(model_directory) == original_files


def test_standalone_onnx_files_are_not_overwritten(samples, tmp_path):
    (tmp_path / "int8.onnx").write_text("another model, whose weights are elsewhere")
    with pytest.raises(InputError, match="contains another model's int8.onnx"):
        export_model(BUNDLED_DIRECTORY / "nano", samples, output=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nano"], "needs calibration images"),
        (["nanno", "--images", "."], "nanno: not a bundled model"),
        (["nano", "--images", "absent"], "absent: no such file"),
        (["nano", "absent"], "absent"),
        (["nano", "--images", str(PORTRAIT), "--target", "tpu"], "tpu"),
        (["nano", "--images", str(PORTRAIT), "--out", str(PORTRAIT)], "must be a directory"),
    ],
)
def test_invalid_arguments_print_one_error_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["export", *arguments]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not read_files(tmp_path)


def test_documented_decoding_matches_detector(dataset, monkeypatch):
    monkeypatch.chdir(ROOT)
    image_path = dataset / "images" / "2.png"  # no head here is large enough for the detector's close-up level
    code = (ROOT / "docs" / "export.md").read_text("utf-8").split("```python")[1].split("```")[0]
    example = {"image_path": str(image_path)}
    exec(code.replace('"edgeheads/samples/astronaut.jpg"', "image_path"), example)
    heads = Detector(backend="cpu")(image_path)
    assert len(heads) == len(example["keep"]) >= 8
    corners, sizes = np.hsplit(example["boxes"][example["keep"]], 2)
    boxes = np.hstack([corners, corners + sizes]).clip(0, (640, 320) * 2)
    np.testing.assert_allclose(np.sort(boxes, 0), np.sort(heads.xyxy, 0), atol=0.01)


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_bundled_onnx_files_match_bundled_weights(name, samples):
    directory = BUNDLED_DIRECTORY / name
    manifest, models = Manifest.load(directory), {file: onnx.load(directory / file) for file in ONNX_FILES}
    for model in models.values():
        assert (
            Manifest.from_json({entry.key: entry.value for entry in model.metadata_props}["edgeheads"], name)
            == manifest
        )
    validation.check_reference_parity(models["fp32.onnx"], load_network(directory), manifest, read_image(PORTRAIT))
    unlabeled = [(replace(sample, boxes=sample.boxes[:0]), read_image(sample.path)) for sample in samples]
    accuracy, _ = validation.measure_accuracy(models, manifest, unlabeled)
    assert min(result.agreement for result in accuracy.values()) > 0.85


def test_thumbnail_is_calibrated_on_its_inference_input(model_directory, samples, tmp_path, monkeypatch):
    thumbnail = cv2.resize(read_image(PORTRAIT), (160, 90))
    cv2.imwrite(str(tmp_path / "thumbnail.png"), thumbnail)
    calibration_inputs, progress_calls = [], []

    def record_inputs(layers, manifest, inputs):
        calibration_inputs.extend(inputs)
        return collect_activation_statistics(layers, manifest, calibration_inputs)

    monkeypatch.setattr(pipeline, "collect_activation_statistics", record_inputs)
    export_model(
        model_directory,
        [replace(samples[0], path=tmp_path / "thumbnail.png")],
        check=samples[2:],
        on_progress=lambda *arguments: progress_calls.append(arguments),
    )
    full_frame = Detector(backend="cpu").predictor.plan_regions(90, 160)[-1]
    np.testing.assert_array_equal(calibration_inputs, list(preprocess_regions(thumbnail, [full_frame])))
    assert calibration_inputs[0].shape == (288, 480, 3)
    assert progress_calls == [("Calibrating", 0, 1), ("Calibrating", 1, 1), *(("Checking", n, 2) for n in range(3))]


@pytest.mark.parametrize(
    ("head_count", "accepted_loss", "rejected_loss"), [(100, 0.029, 0.031), (900, 0.009, 0.011), (50_000, 0.009, 0.011)]
)
def test_ap50_loss_limit_tightens_with_dataset_size(head_count, accepted_loss, rejected_loss):
    baseline = {"fp32.onnx": Accuracy(ap50=0.8, agreement=1)}
    validation.check_accuracy(baseline | {"int8.onnx": Accuracy(0.8 - accepted_loss, 0.9)}, head_count)
    with pytest.raises(ExportError, match="int8.onnx loses accuracy: AP50 falls from 0.800"):
        validation.check_accuracy(baseline | {"int8.onnx": Accuracy(0.8 - rejected_loss, 0.9)}, head_count)
