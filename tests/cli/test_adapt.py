"""`edgeheads adapt`, with the bundled model and a few training steps."""

import os
import re
import shutil
from pathlib import Path

import pytest

from edgeheads import Detector
from edgeheads.cli.main import main
from edgeheads.model.artifacts import WEIGHTS_FILE, resolve_model_directory
from edgeheads.samples import PORTRAIT
from tests.service.support import requires_rtsp
from tests.support.scenes import BACKGROUND, encode_video, read_video, write_video
from tests.support.servers import PASSWORD, Mediamtx

pytest.importorskip("torch")

CLIP = Path(__file__).parents[2] / "samples/pedestrians.mp4"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("truth.csv").write_text("time,line,direction\n1.0,door,in\n")


def adapt(source, *arguments):
    return main(["adapt", str(source), "--out", "model", "--minutes", "0.05", "--steps", "2", *arguments])


def test_recording_gives_exported_model_and_both_audits(capsys):
    write_video(Path("clip.mp4"), read_video(CLIP)[0][:40], fps=10)
    Path("photos").mkdir()
    shutil.copy(PORTRAIT, "photos")
    assert adapt("clip.mp4", "--line", "door=0.5,0,0.5,1", "--truth", "truth.csv", "--data", "photos") == 0
    stdout, stderr = capsys.readouterr()
    assert "non-commercial research" in stdout and "trained on this recording" in stdout
    assert re.search(r"door +in +\d+ +\d+ +1 ", stdout) and "AP" not in stdout + stderr
    assert sorted(os.listdir("model")) == sorted(
        ["audit-after", "audit-before", "fp16.onnx", "fp32.onnx", "int8.onnx", "model.json", WEIGHTS_FILE]
    )
    assert len(list(Path("model").glob("audit-*/audit.html"))) == 2
    assert Path("model", WEIGHTS_FILE).read_bytes() != (resolve_model_directory("nano") / WEIGHTS_FILE).read_bytes()
    assert len(Detector("model")(PORTRAIT)) == 1


def test_recording_without_people_is_rejected_before_training(capsys):
    assert adapt(write_video(Path("empty.mp4"), [BACKGROUND // 8] * 10)) == 1
    assert "found 0 confident head boxes" in capsys.readouterr().err and not os.listdir("model")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--minutes", "nan"], "minutes must be"),
        (["--size", "1"], "size must be"),
        (["--record-minutes", "1"], "only to a live camera"),
        (["--truth", "truth.csv"], "requires the lines"),
        (["--truth", "truth.csv", "--line", "gate=0,0,1,1"], "none of 'gate'"),
        (["--model", "missing"], "not a bundled model"),
        (["--data", "missing"], "missing"),
        (["--out", "."], "never overwritten"),
    ],
)
def test_invalid_argument_is_rejected_before_any_output(capsys, arguments, cause):
    assert adapt(CLIP, *arguments) == 1
    assert cause in capsys.readouterr().err and os.listdir() == ["truth.csv"]


@requires_rtsp
def test_camera_needs_duration_and_its_recording_survives_failure(tmp_path, capsys):
    with Mediamtx(tmp_path) as server:
        server.publish_clip(encode_video(tmp_path / "empty.mp4", [BACKGROUND // 2 + index for index in range(40)]))
        assert adapt(server.get_url()) == 1
        assert adapt(server.get_url(), "--record-minutes", "0.05") == 1
    stderr = capsys.readouterr().err
    assert "give the time to record" in stderr and "confident head boxes" in stderr and PASSWORD not in stderr
    assert os.listdir("model") == ["recording.mp4"] and read_video("model/recording.mp4")[0]
