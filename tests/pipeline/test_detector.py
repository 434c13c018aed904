"""The `Detector` with the bundled weights, on a real photograph."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from edgeheads import Detector, InputError, UnavailableError
from edgeheads.model.artifacts import BUNDLED_MODELS, resolve_model_directory
from edgeheads.ops.boxes import box_iou
from edgeheads.samples import PORTRAIT

IMAGE = cv2.imread(str(PORTRAIT))
HEAD_BOX = np.array([155, 20, 297, 182])


@pytest.fixture(scope="module")
def detector():
    return Detector(backend="cpu", threads=2)


def test_portrait_has_exactly_one_head(detector):
    heads = detector(PORTRAIT)
    assert box_iou(heads.xyxy, HEAD_BOX)[0] > 0.6
    assert len(heads) == 1  # the flag and the helmet are not false positives
    assert len(detector(IMAGE[:190])) == 1
    assert (heads.ids == -1).all() and (detector.backend, detector.precision) == ("cpu", "int8")


@pytest.mark.parametrize("side", [48, 640, 3000])
def test_head_filling_image_is_detected_at_any_resolution(detector, side):
    heads = detector(
        cv2.resize(IMAGE[:210, 120:330], (side, side), interpolation=cv2.INTER_AREA if side < 210 else cv2.INTER_CUBIC)
    )
    assert len(heads) >= 1 and box_iou(heads.xyxy, (HEAD_BOX - [120, 0, 120, 0]) * side / 210)[0] > 0.6


def test_small_heads_in_4k_frame_are_detected_once_each(detector):
    frame = np.full((2160, 3840, 3), 114, np.uint8)
    portrait = cv2.resize(IMAGE[:320, 70:390], (80, 80), interpolation=cv2.INTER_AREA)
    corners = [(left, top) for top in range(0, 2080, 331) for left in range(0, 3760, 311)]
    for left, top in corners:
        frame[top : top + 80, left : left + 80] = portrait
    heads = detector(frame)
    expected_boxes = (HEAD_BOX - [70, 0, 70, 0]) / 4 + np.tile(corners, 2)
    match_counts = np.array([(box_iou(heads.xyxy, box) > 0.2).sum() for box in expected_boxes])
    assert match_counts.max() == 1 and match_counts.mean() > 0.95


def test_all_input_types_give_equal_detections(detector):
    expected = detector(IMAGE, conf=0.05)
    with Image.open(PORTRAIT) as opened:
        sources = [str(PORTRAIT), opened, opened, IMAGE / 255, IMAGE.astype(np.uint16) * 257, np.asfortranarray(IMAGE)]
        assert detector(sources, conf=0.05) == [expected] * len(sources)
    assert detector(IMAGE[..., ::-1], conf=0.05, color="rgb") == expected
    assert box_iou(detector(cv2.cvtColor(IMAGE, cv2.COLOR_BGR2GRAY)).xyxy, HEAD_BOX)[0] > 0.6


def test_exif_rotation_gives_boxes_in_upright_image(detector, tmp_path):
    stored = Image.fromarray(np.rot90(IMAGE[:400, :, ::-1]))
    stored.getexif()[0x0112] = 6
    stored.save(tmp_path / "写真.png", exif=stored.getexif())
    assert detector(tmp_path / "写真.png") == detector(IMAGE[:400])


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (3000, 2), (31, 33), (720, 1280)])
def test_blank_image_of_any_shape_has_no_detections(detector, shape):
    assert detector(np.full(shape, 114, np.uint8)).xyxy.shape == (0, 4)


def test_conf_only_filters_detections(detector):
    low_conf_heads = detector(IMAGE, conf=0.001)
    assert len(low_conf_heads) > 1 and (np.diff(low_conf_heads.scores) <= 0).all()
    assert (low_conf_heads.xyxy >= 0).all() and (low_conf_heads.xyxy <= 512).all()
    assert low_conf_heads[low_conf_heads.scores >= detector.conf] == detector(IMAGE)
    assert Detector(backend="cpu", conf=0.001)(IMAGE) == low_conf_heads


def test_invalid_list_item_error_gives_its_index(detector):
    assert detector([]) == []
    with pytest.raises(InputError, match="image 1 of the list: missing.jpg: No such file"):
        detector([IMAGE, "missing.jpg", IMAGE])
    with pytest.raises(InputError, match="image 2 of the list: .* not NoneType"):
        detector([IMAGE, IMAGE, None])


def test_concurrent_calls_match_sequential_calls(detector):
    images = [IMAGE[: 260 + 36 * index] for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(detector, images * 4)) == [detector(image) for image in images] * 4


@pytest.mark.parametrize(
    "option",
    [{"size": 0}, {"size": 6.5}, {"size": 10**6}, {"conf": 35}, {"conf": float("nan")}, {"tile": "yes"}]
    + [{"threads": 0}, {"backend": "gpu"}, {"precision": "int4"}],
    ids=str,
)
def test_invalid_option_error_names_it(option):
    with pytest.raises(InputError, match=f"^{next(iter(option))} must be"):
        Detector(**option)


def test_reference_backend_matches_onnx_runtime():
    pytest.importorskip("torch")
    reference, fp32 = (Detector(backend=name, precision="fp32")(IMAGE) for name in ("reference", "cpu"))
    assert len(reference) == len(fp32) >= 1
    np.testing.assert_allclose(fp32.xyxy, reference.xyxy, atol=0.05)
    np.testing.assert_allclose(fp32.scores, reference.scores, atol=1e-3)


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_standalone_onnx_file_loads_as_model(tmp_path, precision):
    onnx_path = shutil.copy(resolve_model_directory("nano") / f"{precision}.onnx", tmp_path / "модель.ONNX")
    standalone = Detector(onnx_path, backend="cpu", conf=0.1)
    assert standalone.precision == precision
    assert standalone(IMAGE) == Detector(backend="cpu", precision=precision, conf=0.1)(IMAGE)
    with pytest.raises(InputError, match=f"the file is {precision}"):
        Detector(onnx_path, backend="cpu", precision="int8" if precision == "fp32" else "fp32")
    with pytest.raises(InputError, match="needs a model directory"):
        Detector(onnx_path, backend="reference")


@pytest.mark.parametrize("model", ["nano", "custom", "custom/int8.onnx"])
def test_pickled_detector_keeps_model_and_options(model, tmp_path, monkeypatch):
    shutil.copytree(resolve_model_directory("nano"), tmp_path / "custom")
    monkeypatch.chdir(tmp_path)
    original = Detector(model, "cpu", size=320)
    monkeypatch.chdir(tmp_path.parent)
    restored = pickle.loads(pickle.dumps(original))
    assert (repr(restored), restored.temporal_conf) == (repr(original), original.temporal_conf)
    np.testing.assert_array_equal(restored(IMAGE).xyxy, original(IMAGE).xyxy)


def test_unusable_model_error_gives_cause(tmp_path):
    (tmp_path / "truncated.onnx").write_bytes((resolve_model_directory("nano") / "int8.onnx").read_bytes()[:5000])
    shutil.copy(resolve_model_directory("nano") / "model.json", tmp_path)
    for model, cause in [
        ("huge", "not a bundled model"),
        ("none.onnx", "no such file"),
        (tmp_path / "truncated.onnx", "unusable"),
    ]:
        with pytest.raises(InputError, match=f"{model}: {cause}"):
            Detector(model, backend="cpu")
    with pytest.raises(UnavailableError, match="int8.onnx is missing"):
        Detector(tmp_path, backend="cpu")
    with pytest.raises(UnavailableError, match="runs int8 or fp32, not fp16"):
        Detector(backend="cpu", precision="fp16")


def test_detection_imports_no_heavy_package_and_writes_no_telemetry(tmp_path):
    """ONNX Runtime's telemetry starts by storing a device identifier under the home directory."""
    program = (
        f"import sys, edgeheads; assert len(edgeheads.Detector()({str(PORTRAIT)!r}));"
        "print(sorted({'torch', 'triton', 'numba', 'scipy', 'onnx'} & set(sys.modules)))"
    )
    environment = {name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ}
    environment |= {"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert (result.stdout, result.returncode) == ("[]\n", 0), result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("model", BUNDLED_MODELS)
def test_face_is_not_detected_as_second_head(model):
    assert (box_iou(Detector(model, "cpu")(PORTRAIT).xyxy, HEAD_BOX) > 0).sum() == 1


def test_size_argument_applies_to_one_call(detector):
    default_heads = detector(IMAGE, conf=0.05)
    expected = Detector(backend="cpu", size=256)(IMAGE, conf=0.05)
    assert detector(IMAGE, conf=0.05, size=256) == expected != default_heads
    assert detector([IMAGE], conf=0.05, size=256) == [expected]
    assert detector(IMAGE, conf=0.05) == default_heads
    with pytest.raises(InputError, match="^size must be an integer from 32 to 4096, not 31"):
        detector(IMAGE, size=31)


def test_assigning_size_and_tile_affects_later_calls():
    detector = Detector(backend="cpu", conf=0.05)
    detector.size, detector.tile = 128, False
    assert detector(IMAGE) == Detector(backend="cpu", conf=0.05, size=128, tile=False)(IMAGE)


def test_predictor_matches_call_and_counts_images():
    detector = Detector(backend="cpu")
    images = [IMAGE, IMAGE[:300]]
    assert detector.predictor.predict(images, detector.conf) == detector(images)
    assert detector.predictor.latencies.image_count == 4
