"""`edgeheads audit`."""

import json
import re

import pytest

import edgeheads
from edgeheads.cli.main import main
from edgeheads.evaluation.crossings import read_crossings
from tests.cli.test_track import CLIP
from tests.support.scenes import FakeDetector, read_video, render_round_trip, write_video


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    """Return a command line for a clip with one crossing in each direction, at about 0.5 s and 1.5 s."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(edgeheads, "Detector", lambda **_: FakeDetector())
    write_video(tmp_path / "clip.avi", render_round_trip())
    (tmp_path / "truth.csv").write_text("time,line,direction\n0.5,door,in\n1.8,door,in\n")
    return ["audit", "clip.avi", "--out", "audit", "--line", "door=0.5,0,0.5,1"]


def test_counts_equal_those_of_track(tmp_path, capsys):
    clip = write_video(tmp_path / "clip.avi", read_video(CLIP)[0][:160:2], fps=10)
    lines = [argument for x in (0.3, 0.5, 0.7) for argument in ("--line", f"{x},0,{x},1")]
    common = [str(clip), *lines, "--exclude", "0,0,0.35,0,0.35,1,0,1", "--detect-every", "3", "--threads", "1"]
    assert main(["track", *common]) == 0
    expected = re.findall(r"(line[-\d]*): (\d+) in, (\d+) out", capsys.readouterr().out)
    assert main(["audit", *common, "--out", str(tmp_path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    pairs = zip(result["lines"][::2], result["lines"][1::2], strict=True)
    assert [(first["line"], str(first["counted"]), str(second["counted"])) for first, second in pairs] == expected
    assert result["total"] == {"counted": len(read_crossings(tmp_path / "counted.csv"))} != {"counted": 0}


def test_truth_is_scored_as_text_and_json(arguments, capsys):
    assert main([*arguments, "--truth", "truth.csv"]) == 0
    assert [row.split() for row in capsys.readouterr().out.splitlines()[:4]] == [
        ["line", "direction", "counted", "true", "matched", "precision", "recall", "f1"],
        ["door", "in", "1", "2", "1", "1.000", "0.500", "0.667"],
        ["door", "out", "1", "0", "0", "0.000", "1.000", "0.000"],
        ["total", "2", "2", "1", "0.500", "0.500", "0.500"],
    ]
    assert main([*arguments, "--truth", "truth.csv", "--json"]) == 0
    total = json.loads(capsys.readouterr().out)["total"]
    assert total == {"counted": 2, "true": 2, "matched": 1, "precision": 0.5, "recall": 0.5, "f1": 0.5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "at least one --line"),
        (["--line", "0,1,2"], "expected pairs of numbers"),
        (["--line", "0,0,1,1", "--truth", "absent.csv"], "absent.csv: No such file"),
        (["--line", "0,0,1,1", "--truth", "truth.csv"], "--line door="),
    ],
)
def test_invalid_options_are_reported(arguments, options, message, tmp_path, capsys):
    assert main([*arguments[:-2], *options]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "audit").exists()
