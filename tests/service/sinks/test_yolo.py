from pathlib import Path

import numpy as np
import pytest

from edgeheads.imaging import read_image
from edgeheads.labels import load_labels
from edgeheads.service.sinks import yolo
from edgeheads.utils.errors import InputError
from tests.service.support import create_service
from tests.support.scenes import FakeDetector, render_crossing, render_frame, write_video


@pytest.fixture(autouse=True)
def recording(tmp_path, monkeypatch):
    """Six seconds of motion, and then ten without."""
    monkeypatch.chdir(tmp_path)
    write_video(Path("walk.mp4"), render_crossing(60, 40, 280) + [render_frame((280, 80), (40, 190))] * 100, fps=10)


def test_distinct_frames_are_written_with_their_heads():
    create_service({"yolo": "labels"}).run()
    samples = load_labels(Path("labels"), "train")
    assert 10 <= len(samples) <= 13
    for sample in samples[1:]:
        expected = FakeDetector()(read_image(sample.path)).xyxy
        np.testing.assert_allclose(np.sort(sample.boxes, 0), np.sort(expected, 0), atol=3)


def test_frame_count_is_bounded_for_each_camera(monkeypatch):
    monkeypatch.setattr(yolo, "MAX_FRAME_COUNT", 4)
    create_service({"name": "a", "yolo": "labels"}, {"name": "b", "yolo": "labels"}).run()
    for name in "ab":
        indices = [int(sample.path.stem) for sample in load_labels(Path(f"labels-{name}"), "train")]
        assert len(indices) == 4 and indices[-1] - indices[0] >= 35


def test_existing_labels_are_never_overwritten():
    Path("labels").mkdir()
    Path("labels/data.yaml").write_text("corrected")
    with pytest.raises(InputError, match="never overwritten"):
        create_service({"yolo": "labels"})
    assert Path("labels/data.yaml").read_text() == "corrected"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"blur": True, "outputs": ["out.mp4"]}, "unblurred"), ({"outputs": ["labels/out.csv"]}, "inside the YOLO")],
)
def test_conflicting_setting_is_rejected(settings, cause):
    with pytest.raises(InputError, match=cause):
        create_service({"yolo": "labels", **settings})
    assert not Path("labels").exists()
