"""`audit_recording`: the evidence in the page, the scores, and the files that it must not destroy."""

import base64
import json
import re

import numpy as np
import pytest

from edgeheads.audit import page
from edgeheads.evaluation.crossings import CrossingScore, LineCrossing, read_crossings
from edgeheads.imaging.decoding import read_image
from edgeheads.utils.errors import InputError
from tests.support.scenes import render_crossing, render_frame, render_round_trip, write_video


def read_page_data(directory):
    text = (directory / "audit.html").read_text("utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text, re.DOTALL)[1])


def get_brightness(record, x, y, tmp_path):
    """Return the brightness of the record's image at fractions of its size. Only heads exceed 150."""
    (tmp_path / "image.jpg").write_bytes(base64.b64decode(record["image"].partition(",")[2]))
    image = read_image(tmp_path / "image.jpg")
    return image[int(y * image.shape[0]), int(x * image.shape[1])].mean()


def test_markers_and_boxes_are_on_the_head(run_audit, tmp_path):
    result = run_audit([render_frame((120, 80), (40, 190))] * 85 + render_round_trip())
    assert [crossing[1:] for crossing in result.crossings] == [("door", "in"), ("door", "out")]
    assert read_crossings(result.counted_path) == result.crossings
    data = read_page_data(tmp_path)
    assert [tile["start"] for tile in data["tiles"]] == [0, 10]
    for record, tile, expected_time in zip(data["evidence"], data["tiles"], (9.45, 11.45), strict=True):
        assert record["passageTime"] == pytest.approx(expected_time, abs=0.2)
        assert record["position"] == pytest.approx(1 / 3, abs=0.02)
        x = record["passageTime"] / 10 % 1
        assert get_brightness(tile, x, 1 / 3, tmp_path) > 150 > get_brightness(tile, x - 0.08, 1 / 3, tmp_path)
        crop, center = np.reshape(record["crop"], (2, 2)), np.reshape(record["box"], (2, 2)).mean(axis=0)
        assert get_brightness(record, *(center - crop[0]) / (crop[1] - crop[0]), tmp_path) > 150
        assert min(x for x, _ in record["path"]) < 0.42 and max(x for x, _ in record["path"]) > 0.58
    assert [preview["time"] for preview in data["previews"][:2]] == [0, 8.6]  # unchanged frames are omitted


def test_previews_are_subsampled_to_their_budget(run_audit, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_PREVIEW_BYTES", 80_000)
    run_audit()
    data = read_page_data(tmp_path)
    assert 40_000 < len(json.dumps(data["previews"])) < 100_000
    assert data["previews"][1]["time"] == data["summary"]["previewSeconds"] > 0.2


def test_time_lapse_does_not_have_a_tile_per_frame(run_audit, tmp_path):
    run_audit(fps=0.01)
    assert len(read_page_data(tmp_path)["tiles"]) == 4


def test_truth_is_scored_by_line_and_direction(run_audit, tmp_path, caplog):
    truth = [LineCrossing(1, "DOOR", "in"), LineCrossing(60, "door", "in"), LineCrossing(3, "gate", "out")]
    result = run_audit(truth=truth)
    assert result.scores == {("door", "in"): CrossingScore(1, 1, 2), ("door", "out"): CrossingScore(0, 1, 0)}
    summary = read_page_data(tmp_path)["summary"]
    assert [crossing["trueTime"] for crossing in summary["counted"]] == [1, None]
    assert [crossing["time"] for crossing in summary["missed"]] == [60]
    assert "'gate'" in caplog.text and "after the recording's end" in caplog.text


def test_exclusions_apply(run_audit):
    assert run_audit(exclude=[[(0, 0), (1, 0), (1, 0.5), (0, 0.5)]]).crossings == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"names": ()}, "one or more lines"),
        ({"names": ("a", "a")}, "distinct names"),
        ({"truth": [LineCrossing(1, "gate", "in")]}, "--line gate="),
        ({"source": 99}, "needs a recording"),
        ({"source": []}, "no .*(frames|images)"),
    ],
)
def test_invalid_arguments_write_nothing(run_audit, tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        run_audit(**arguments)
    assert list(tmp_path.iterdir()) == []


def test_rerun_keeps_the_truth_and_an_edited_counted_file(run_audit, tmp_path):
    (tmp_path / "crossings.csv").write_text("verdicts")
    run_audit()
    result = run_audit(render_crossing())
    assert {path.name for path in tmp_path.iterdir()} == {"audit.html", "counted.csv", "crossings.csv"}
    assert len(read_crossings(result.counted_path)) == 1
    result.counted_path.write_text("edited")
    run_audit()
    assert (tmp_path / "counted.old1.csv").read_text() == "edited"
    assert (tmp_path / "crossings.csv").read_text() == "verdicts"


def test_foreign_page_is_not_overwritten(run_audit, tmp_path):
    (tmp_path / "audit.html").write_text("<!doctype html>\n")
    with pytest.raises(InputError, match="already exists"):
        run_audit()
    assert (tmp_path / "audit.html").read_text() == "<!doctype html>\n"


def test_damaged_recording_is_audited_up_to_the_damage(run_audit, tmp_path):
    path = write_video(tmp_path / "clip.avi", render_round_trip() * 2)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(InputError, match="clip.avi"):
        run_audit(path)
    summary = read_page_data(tmp_path)["summary"]
    assert summary["damage"] and len(summary["counted"]) == 1
