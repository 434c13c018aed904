"""`edgeheads blur`, with the bundled models."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import edgeheads
from edgeheads.cli.main import main
from edgeheads.imaging import read_image
from edgeheads.imaging.visualization import blur_boxes
from tests.support.scenes import read_video, write_video

PORTRAIT = Path(edgeheads.__file__).parent / "samples" / "astronaut.jpg"


def get_face(image):
    left, top, right, bottom = edgeheads.Detector()(PORTRAIT).xyxy[0].astype(int)
    return image[top:bottom, left:right]


def test_video_is_blurred(tmp_path):
    source = write_video(tmp_path / "clip.mp4", [read_image(PORTRAIT)] * 2)
    assert main(["blur", str(source), "-o", str(tmp_path / "new/out.mp4"), "--style", "solid"]) == 0
    assert [get_face(image).max() < 20 for image in read_video(tmp_path / "new/out.mp4")[0]] == [True, True]


def test_image_is_saved_at_output_path(tmp_path):
    assert main(["blur", str(PORTRAIT), "-o", str(tmp_path / "out.PNG"), "--style", "mosaic"]) == 0
    image = read_image(tmp_path / "out.PNG")
    assert len(np.unique(get_face(image).reshape(-1, 3), axis=0)) <= 36
    is_background = np.ones_like(image)
    for model in ("nano", "small"):
        detector = edgeheads.Detector(model)
        blur_boxes(is_background, detector(PORTRAIT, detector.conf / 2).xyxy, "solid")
    assert is_background.mean() > 0.5 and (image == read_image(PORTRAIT))[is_background > 0].all()


def test_unreadable_image_does_not_stop_others(tmp_path, capsys):
    shutil.copy(PORTRAIT, tmp_path / "b.jpg")
    (tmp_path / "a.jpg").write_text("text")
    assert main(["blur", str(tmp_path), "-o", str(tmp_path / "out"), "--review", str(tmp_path / "review.html")]) == 1
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["b.blurred.jpg"]
    assert "a.jpg" in capsys.readouterr().err and (tmp_path / "review.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mp4", "-o", "out.mp4"], "no such file"),
        ([PORTRAIT, "-o", "out.mp4"], "must be a directory"),
        ([PORTRAIT, "-o", "out", "--keep", "1"], "only a video"),
        ([PORTRAIT, "-o", "out", "--margin", "25"], "margin must be"),
    ],
)
def test_invalid_arguments_are_refused(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["blur", *map(str, arguments)]) != 0
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
