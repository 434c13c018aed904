"""`edgeheads detect`, as a user runs it."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from edgeheads import Detections, Detector, samples
from edgeheads.cli.main import main
from edgeheads.imaging import read_image
from edgeheads.labels import load_labels

PORTRAIT = cv2.imread(str(samples.PORTRAIT))[:190]
SAMPLE_PATH = Path("sample.jpg")


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite(str(SAMPLE_PATH), PORTRAIT)
    Path("photos/day 2").mkdir(parents=True)
    shutil.copy(SAMPLE_PATH, "photos/a.JPG")
    shutil.copy(SAMPLE_PATH, "photos/day 2/a.JPG")
    cv2.imwrite("photos/blank.png", np.full((90, 160, 3), 114, np.uint8))


@pytest.fixture
def expected(photos):
    return Detector(backend="cpu")(SAMPLE_PATH)


@pytest.fixture
def detect(capsys):
    return lambda *arguments: (main(["detect", "--backend", "cpu", *arguments]), *capsys.readouterr())


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in Path(directory).rglob("*")
        if path.is_file()
    }


def measure_face_detail(image):
    """Return the mean vertical gradient magnitude in the face region."""
    return np.abs(np.diff(image[80:160, 190:260].astype(int), axis=0)).mean()


def test_table_lists_count_and_size_of_each_image(detect):
    status, stdout, stderr = detect("photos")
    assert [line.split(maxsplit=2) for line in stdout.splitlines()] == [
        ["heads", "size", "file"],
        ["1", "512x190", "photos/a.JPG"],
        ["0", "160x90", "photos/blank.png"],
        ["1", "512x190", "photos/day 2/a.JPG"],
    ]
    assert (status, stderr) == (0, "2 heads in 3 images\n")


def test_json_lines_equal_python_results(detect, expected):
    records = [json.loads(line) for line in detect("photos/**/*.JPG", "--format", "jsonl")[1].splitlines()]
    assert [(record["file"], record["count"]) for record in records] == [("photos/a.JPG", 1), ("photos/day 2/a.JPG", 1)]
    (head,) = records[0]["heads"]
    assert head["xyxy"] == pytest.approx(expected.xyxy[0], abs=0.01)
    assert head["score"] == pytest.approx(expected.scores[0], abs=1e-4)


def test_csv_has_row_for_each_head_and_each_empty_image(detect, expected):
    rows = list(csv.DictReader(io.StringIO(detect("photos", "--format", "csv")[1])))
    assert [(row["count"], row["score"] != "") for row in rows] == [("1", True), ("0", False), ("1", True)]
    box = [float(rows[0][side]) for side in ("left", "top", "right", "bottom")]
    assert box == pytest.approx(expected.xyxy[0], abs=0.01)


def test_file_names_are_escaped(detect):
    names = ['=SUM(1,"2").jpg', "[red]\x1b[2J\n.jpg", os.fsdecode(b"caf\xe9.jpg"), "фото.jpg"]
    for name in names:
        shutil.copy(SAMPLE_PATH, name)
    escaped_names = [r"[red]\x1b[2J\n.jpg", r"caf\udce9.jpg", "фото.jpg"]
    rows = csv.DictReader(io.StringIO(detect(*names, "--format", "csv")[1]))
    assert [row["file"] for row in rows] == ["'" + names[0], *escaped_names]
    assert [line.split()[2] for line in detect(*names, "--save", "out")[1].splitlines()[2:]] == escaped_names
    assert [json.loads(line)["file"] for line in detect(*names, "--format", "jsonl")[1].splitlines()] == names
    assert len(read_files("out")) == 4


@pytest.mark.parametrize("threads", ["1", "3"])
def test_invalid_files_are_reported_and_skipped(detect, threads):
    Path("photos/0.jpg").write_bytes(SAMPLE_PATH.read_bytes()[:9000])
    Path("photos/b.png").touch()
    status, stdout, stderr = detect("missing.jpg", "photos", "--threads", threads)
    assert status == 1 and len(stdout.splitlines()) == 4
    missing, truncated, empty, summary = stderr.splitlines()
    assert (
        "missing.jpg: no such file" in missing
        and "0.jpg: truncated" in truncated
        and "b.png: the file is empty" in empty
    )
    assert summary == "2 heads in 3 images; 3 inputs failed"


def test_saved_images_keep_directory_structure(detect, expected):
    assert detect("photos", "--save", "photos/out")[0] == 0
    assert sorted(read_files("photos/out")) == ["a.heads.jpg", "blank.heads.png", "day 2/a.heads.jpg"]
    plotted = expected.plot(SAMPLE_PATH)
    outline = (plotted != cv2.imread(str(SAMPLE_PATH))).any(2)
    saved, original = (cv2.imread(str(path))[outline].astype(int) for path in ("photos/out/a.heads.jpg", SAMPLE_PATH))
    assert np.abs(saved - plotted[outline]).mean() < np.abs(original - plotted[outline]).mean() / 2


@pytest.mark.parametrize(("source", "directory"), [("photos", "photos/out"), ("photos", "photos"), ("**/a*", "out")])
def test_second_run_replaces_its_outputs_and_does_not_read_them(detect, source, directory):
    first, before = detect(source, "--save", directory), read_files(".")
    assert detect(source, "--save", directory) == first
    assert detect(source, "--save", directory, "--conf", "1")[0] == 0
    assert read_files(".").keys() == before.keys() and read_files(".") != before


def test_outputs_overwrite_neither_inputs_nor_each_other(detect):
    shutil.copy(SAMPLE_PATH, "photos/a.heads.jpg")
    shutil.copy(SAMPLE_PATH, "photos/A.jpeg")
    Path("link").symlink_to("photos")
    before = read_files("photos")
    assert detect("photos", "--save", "link")[0] == 0
    after = read_files("photos")
    assert before.items() <= after.items() and len({name.casefold() for name in after.keys() - before}) == len(before)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_different_source_with_same_name_keeps_earlier_output(detect, suffix):
    runs = []
    for photo in (PORTRAIT, PORTRAIT[:, ::-1], PORTRAIT):
        cv2.imwrite(f"IMG_0001.{suffix}", photo)
        runs.append((detect(f"IMG_0001.{suffix}", "--save", "out", "--blur")[2], read_files("out")))
    (_, first), (warning, second), (_, third) = runs
    assert first.items() < second.items() and second == third and f"IMG_0001.blurred-2.{suffix}" in warning


def test_output_of_long_file_name_is_saved(detect):
    name = shutil.copy(SAMPLE_PATH, "ф" * 120 + ".jpg")
    assert detect(name, "--save", "out")[0] == 0 and len(read_files("out")) == 1


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_blur_changes_only_heads_and_drops_metadata(detect, suffix):
    with Image.open(SAMPLE_PATH) as photo:
        photo.getexif()[0x010F] = "a phone"
        photo.save(f"photo.{suffix}", exif=photo.getexif(), quality=95, comment="a phone")
    assert detect(f"photo.{suffix}", "--save", "out", "--blur")[0] == 0
    output_path = Path(f"out/photo.blurred.{suffix}")
    blurred, original = cv2.imread(str(output_path)), read_image(f"photo.{suffix}")
    assert measure_face_detail(blurred.mean(2)) < measure_face_detail(original.mean(2)) / 5
    detector = Detector(backend="cpu")
    heads = detector(original, conf=detector.conf / 2)
    is_outside = np.ones(original.shape[:2], bool)
    for box in heads.xyxy:
        margin = (box[2:] - box[:2]) / 4
        left, top, right, bottom = np.r_[np.floor(box[:2] - margin), np.ceil(box[2:] + margin)].clip(0).astype(int)
        is_outside[top:bottom, left:right] = False
    assert is_outside.mean() > 0.4
    expected_image = np.where(is_outside[..., None], original, heads.blur(original))
    if suffix == "jpg":  # the only permitted difference is the loss of the JPEG encoder
        Image.fromarray(expected_image[..., ::-1]).save("expected.jpg", quality=92)
        expected_image = cv2.imread("expected.jpg")
    np.testing.assert_array_equal(blurred[is_outside], expected_image[is_outside])
    assert b"a phone" not in output_path.read_bytes()


def test_blur_includes_low_confidence_detections(detect, monkeypatch):
    def detect_low_confidence_head(self, image, conf=None):
        heads = Detections([[190, 80, 260, 160]], [0.7 * self.conf])
        return heads[heads.scores >= (conf or self.conf)]

    monkeypatch.setattr(Detector, "__call__", detect_low_confidence_head)
    assert "0 heads in 1 image" in detect("photos/a.JPG", "--save", "out", "--blur")[2]
    assert measure_face_detail(cv2.imread("out/a.blurred.jpg")) < measure_face_detail(PORTRAIT) / 5


@pytest.mark.parametrize(("option", "output_path"), [("--yolo", "labels"), ("--coco", "labels/heads.json")])
def test_labels_round_trip_and_are_never_overwritten(detect, expected, option, output_path):
    assert detect("photos", option, output_path)[0] == 0
    loaded = load_labels(Path(output_path), "train" if option == "--yolo" else None)
    assert sorted(len(sample.boxes) for sample in loaded) == [0, 1, 1]
    np.testing.assert_allclose(np.vstack([sample.boxes for sample in loaded]), expected.xyxy[[0, 0]], atol=0.01)
    before = read_files("labels")
    status, stdout, stderr = detect("photos", option, output_path, "--conf", "0.01")
    assert (status, stdout, read_files("labels")) == (1, "", before) and "already exists" in stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--blur"], "needs --save"),
        (["--save", "photos/a.JPG"], "takes a directory"),
        (["--save", "out.png"], "takes a directory"),
        (["--coco", "photos"], "must be a file"),
        (["--coco", "sample.jpg/new/labels.json"], "sample.jpg is a file"),
        (["--save", "out", "--yolo", "out"], "--save path 'out' must not be equal to or inside --yolo path 'out'"),
        (["--conf", "50"], "from 0 to 1"),
        (["--model", "huge"], "not a bundled model"),
    ],
)
def test_invalid_option_fails_with_one_line_before_processing(detect, arguments, cause):
    status, stdout, stderr = detect("photos", *arguments)
    assert (status, stdout, stderr.count("\n")) == (1, "", 1) and cause in stderr
