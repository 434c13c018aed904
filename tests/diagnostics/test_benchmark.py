"""`edgeheads bench` and its stage timing."""

import json
from dataclasses import astuple

import pytest

from edgeheads import Detector
from edgeheads.cli.main import main
from edgeheads.diagnostics import benchmark
from edgeheads.inference import predictor as predictor_module
from edgeheads.model.artifacts import resolve_model_directory
from edgeheads.samples import PORTRAIT


def test_bench_times_available_backends_and_logs_skip_reasons(capsys):
    model_path = resolve_model_directory("nano") / "int8.onnx"
    assert main(["bench", "--model", str(model_path), "--seconds", "0", "--json"]) == 0
    stdout, stderr = capsys.readouterr()
    rows = {row["backend"]: row for row in map(json.loads, stdout.splitlines())}
    assert rows["cpu"]["precision"] == "int8" and rows["cpu"]["heads"] > 0
    assert "skipped reference: " in stderr and "needs a model directory" in stderr


def test_bench_prints_table_for_given_image(capsys):
    assert main(["bench", str(PORTRAIT), "--backend", "cpu", "--size", "320", "--seconds", "0"]) == 0
    header, row = capsys.readouterr().out.splitlines()
    assert "network ms" in header and row.split()[:2] == ["cpu", "int8"] and int(row.split()[-1]) > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--backend", "cpu", "--precision", "fp16"], "not fp16"),
        (["--model", "huge"], "huge: not"),
        (["x.jpg"], "x.jpg"),
    ],
)
def test_bench_prints_error_on_one_line(capsys, arguments, cause):
    assert main(["bench", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_each_stage_is_charged_for_its_own_calls(monkeypatch):
    """The real pipeline runs, on a fake clock that only resizing, inference and decoding advance."""
    from edgeheads.environment.opencv import cv2

    detector, frame, clock = Detector(backend="cpu", size=256), benchmark.create_sample_frame(256, 256), [0.0]

    def add_latency(owner, name, seconds):
        function = getattr(owner, name)

        def call_with_latency(*arguments, **keywords):
            clock[0] += seconds
            return function(*arguments, **keywords)

        monkeypatch.setattr(owner, name, call_with_latency)

    add_latency(cv2, "resize", 0.001)
    add_latency(detector.predictor.backend, "_infer", 0.01)
    add_latency(predictor_module, "decode_region", 0.1)
    for module in (benchmark, predictor_module):
        monkeypatch.setattr(module, "perf_counter", lambda: clock[0])
    times = benchmark.measure_stage_times(detector.predictor, frame, detector.conf, 0)
    assert len(detector.predictor.plan_regions(256, 256)) == 2
    assert astuple(times) == pytest.approx((2, 20, 200, 222, len(detector(frame))))
    assert times.heads > 0
