"""The examples of the released docs run, and the names and keyword arguments of their tables exist."""

from datetime import datetime

import pytest

import edgeheads
from edgeheads import Detections, Detector, LineCounter, TemporalConsistency, Zone
from edgeheads.temporal import warm_up
from tests.compatibility.scenarios import FIXTURES, MODEL, render_clip


def assert_has_attributes(instance, names):
    assert [name for name in names.split() if not hasattr(instance, name)] == []


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("examples/*.txt")), ids=lambda path: path.stem)
def test_released_examples_run(path, temporary_checkout):
    exec(compile(path.read_text(), path, "exec"), {"__name__": "__main__"})


def test_exceptions_keep_base_classes():
    assert {edgeheads.EdgeheadsError, ValueError} <= set(edgeheads.InputError.__mro__)
    assert {edgeheads.EdgeheadsError, RuntimeError} <= set(edgeheads.UnavailableError.__mro__)


def test_detector_and_detections_keep_arguments_and_attributes():
    detector = Detector(model=MODEL, backend="cpu", precision="fp32", size=128, conf=0.3, tile=False, threads=1)
    assert_has_attributes(detector, "backend precision conf temporal_conf")
    detector.prepare(height=128, width=128)
    image = render_clip()[1]
    detections = detector(image, conf=0.3, color="bgr")
    assert_has_attributes(detections, "xyxy scores ids detected centres to_supervision")
    assert Detections(xyxy=detections.xyxy, scores=detections.scores) == detections
    for draw in (detections.plot, detections.blur):
        assert draw(image=image, color="rgb").shape == image.shape


def test_stream_and_counters_keep_arguments_and_attributes():
    statuses, polygon = [], [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]
    line, zone = LineCounter(start=(0.5, 0), end=(0.5, 1)), Zone(points=polygon)
    options = {"temporal": True, "detect_every": 1, "lookahead": 0.5, "exclude": [[(0.9, 0), (1, 0), (1, 0.1)]]}
    crossings = []
    with Detector(MODEL, "cpu").stream(render_clip(), fps=7, on_status=statuses.append, **options) as stream:
        for frame in stream:
            crossings += line.update(frame)
            zone.update(frame)
    assert statuses[-1] == stream.status == "ended"
    assert_has_attributes(stream, "reason dropped live fps frame_count close")
    assert_has_attributes(frame, "image heads index time gap plot blur")
    assert isinstance(frame.timestamp, datetime)
    assert_has_attributes(crossings[0], "time id direction")
    assert_has_attributes(line, "in_count out_count")
    assert_has_attributes(zone, "count dwell visits mean_dwell")
    assert zone.contains(frame.heads, frame.image.shape).tolist() == [True]


def test_tracker_keeps_arguments_and_attributes():
    warm_up()
    tracker = TemporalConsistency(conf=0.4)
    assert len(tracker.update(render_clip()[0], None, time=0.0)) == len(tracker.covered) == 0
    tracker.reset()


def test_export_function_keeps_import_path():
    for module in ("torch", "onnx"):
        pytest.importorskip(module)
    from edgeheads.export.pipeline import export_model

    assert callable(export_model)
