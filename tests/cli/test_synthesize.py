import cv2
import numpy as np
import pytest

from edgeheads.cli.main import main
from edgeheads.evaluation.crossings import read_crossings
from edgeheads.labels import load_labels
from edgeheads.synthesis.clips import SCENARIOS


def synthesize(output_directory, *arguments):
    return main(["synthesize", "--out", str(output_directory), *map(str, arguments)])


def test_images_load_as_dataset_and_depend_on_seed_only(tmp_path):
    for name, count, seed in (("first", 20, 0), ("prefix", 2, 0), ("other", 2, 1)):
        assert synthesize(tmp_path / name, "--images", count, "--seed", seed) == 0
    train, val = (load_labels(tmp_path / "first", split) for split in ("train", "val"))
    assert (len(train), len(val)) == (19, 1) and sum(len(sample.boxes) for sample in train) > 60
    first, prefix, other = (
        (tmp_path / name / "images/000001.jpg").read_bytes() for name in ("first", "prefix", "other")
    )
    assert first == prefix != other
    assert not (tmp_path / "first/clips").exists()


def test_clips_have_video_tracks_and_crossings(tmp_path):
    assert synthesize(tmp_path, "--clips", 5, "--seconds", 10, "--fps", 4) == 0
    directories = sorted((tmp_path / "clips").iterdir())
    assert [directory.name[4:] for directory in directories] == list(SCENARIOS)
    crossing_count = 0
    for directory in directories:
        assert cv2.VideoCapture(str(directory / "video.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 40
        rows = np.loadtxt(directory / "gt.txt", delimiter=",", ndmin=2)
        net_upward_count = 0
        for track_id in np.unique(rows[:, 1]):
            track = rows[rows[:, 1] == track_id]
            offsets = track[:, 3] + track[:, 5] / 2 - 144
            sides = np.sign(offsets[np.abs(offsets) > 0.02 * 384])
            net_upward_count += (sides[0] - sides[-1]) / 2
        directions = [crossing.direction for crossing in read_crossings(directory / "crossings.csv")]
        assert directions.count("in") - directions.count("out") == net_upward_count
        crossing_count += len(directions)
    assert crossing_count >= 10


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--fps", "0"], "fps"), (["--seconds", "nan"], "seconds"), (["--seed", "-1"], "seed")]
)
def test_invalid_value_is_named(tmp_path, capsys, arguments, cause):
    assert synthesize(tmp_path / "out", *arguments) == 1
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_nonempty_output_directory_is_rejected(tmp_path):
    (tmp_path / "train.json").write_text("mine")
    assert synthesize(tmp_path, "--images", 1) == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
