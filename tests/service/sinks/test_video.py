"""`VideoFileSink`."""

import numpy as np
import pytest

from edgeheads.cli.main import main
from tests.support.scenes import read_video, write_video


def test_overlapping_exclusions_are_shaded(tmp_path):
    source = write_video(tmp_path / "gray.mp4", [np.full((100, 200, 3), 200, np.uint8)] * 2)
    exclusions = ["--exclude", "0.5,0.5,0.9,0.5,0.9,1,0.5,1", "--exclude", "0.7,0.5,1,0.5,1,1,0.7,1"]
    assert main(["track", str(source), *exclusions, "--save", str(tmp_path / "out.mp4")]) == 0
    row = read_video(tmp_path / "out.mp4")[0][0][75, :, 1]
    assert row[[50, 120, 160, 190]].tolist() == pytest.approx([200, 100, 100, 100], abs=10)
