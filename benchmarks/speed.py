"""The bundled models against YOLO26n on the CPU, and their cold-start time.

python benchmarks/speed.py DATA [--threads 1] [--models nano my-model]

DATA is the directory of image datasets. The frame is the classroom with the median head count in scut-a's val split.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edgeheads import Detector
from edgeheads.imaging import ImageArray, read_image
from edgeheads.inference.letterbox import letterbox
from edgeheads.labels import load_labels
from edgeheads.model.artifacts import BUNDLED_MODELS
from support.reporting import describe_hardware, print_table
from support.timing import Timing, time_interleaved
from support.yolo_baseline import create_yolo_predictor, create_yolo_session

SIZE = 640
# The peak RSS comes from /proc, because getrusage would report that of the parent, which has PyTorch loaded.
COLD_START_PROGRAM = """
import json, sys
from edgeheads import Detector
Detector(sys.argv[1], "cpu")(sys.argv[2])
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([peak * 1024 / 1e6, "torch" in sys.modules]), flush=True)
"""


def compare_latencies(frame: ImageArray, models: list[str], threads: int, clock: Callable[[], float]) -> None:
    batch = letterbox(frame, SIZE)[0][None]
    height, width = batch.shape[1:3]
    yolo_inputs = {"images": np.ascontiguousarray(batch.transpose(0, 3, 1, 2), np.float32) / 255}
    calls: dict[str, Callable[[], object]] = {}
    for precision in ("fp32", "int8"):
        name = f"YOLO26n {precision.upper()}"
        calls[f"{name} call"] = partial(create_yolo_predictor(height, width, precision, threads), frame)
        calls[f"{name} network"] = partial(
            create_yolo_session(height, width, precision, threads).run, None, yolo_inputs
        )
        for model in models:
            name = f"{model} {precision.upper()}"
            detector = Detector(model, "cpu", precision, SIZE, threads=threads)
            calls[f"{name} call"] = partial(detector, frame)
            calls[f"{name} network"] = partial(detector.predictor.backend, batch)
    cv2.setNumThreads(threads)  # after importing Ultralytics, which sets it too
    # Consecutive calls, as in a camera loop, since the CPU caches are cold for the first few after another model.
    timings = time_interleaved(calls, rounds=8, repeats=20, clock=clock)
    names = [f"{model} {precision}" for model in ("YOLO26n", *models) for precision in ("FP32", "INT8")]
    baseline_columns = ["vs YOLO26n FP32", "vs YOLO26n INT8"]
    print_table(
        f"A 1280x720 array to boxes at {width}x{height}, {threads} thread(s): median ms, and speedup",
        [
            "Model",
            "End to end",
            *baseline_columns,
            "Network alone",
            *baseline_columns,
            "Call vs YOLO26n FP32 network",
            "Pre- and postprocessing",
        ],
        [_format_row(name, timings) for name in names],
    )


def _format_row(name: str, timings: dict[str, Timing]) -> list[str]:
    cells = [name]
    for part in ("call", "network"):
        latency = timings[f"{name} {part}"].median
        cells += [
            f"{latency:.2f}",
            *(f"{timings[f'YOLO26n {precision} {part}'].median / latency:.2f}x" for precision in ("FP32", "INT8")),
        ]
    call, network = timings[f"{name} call"].median, timings[f"{name} network"].median
    return [*cells, f"{timings['YOLO26n FP32 network'].median / call:.2f}x", f"{1 - network / call:.0%}"]


def measure_cold_start(model: str, image_path: Path) -> list[str]:
    """Return a table row with the median time of five new processes, from launch to the first result."""
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-c", COLD_START_PROGRAM, model, image_path], stdout=subprocess.PIPE
        ) as process:
            assert process.stdout
            megabytes, torch_loaded = json.loads(process.stdout.readline())
            seconds.append(time.perf_counter() - start)
    return [model, f"{np.median(seconds):.2f}", f"{megabytes:.0f}", "yes" if torch_loaded else "no"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--models", nargs="+", default=BUNDLED_MODELS)
    parser.add_argument("--cpu-time", action="store_true", help="measure process CPU time, for a loaded system")
    options = parser.parse_args()
    samples = sorted(load_labels(options.data / "scut-a", "val"), key=lambda sample: len(sample.boxes))
    frame = cv2.resize(read_image(samples[len(samples) // 2].path), (1280, 720))
    print(describe_hardware("onnxruntime", "ultralytics"))
    print("Heads in the frame:", ", ".join(f"{model} {len(Detector(model, 'cpu')(frame))}" for model in options.models))
    compare_latencies(
        frame, options.models, options.threads, time.process_time if options.cpu_time else time.perf_counter
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        image_path = Path(temporary_directory) / "frame.jpg"
        cv2.imwrite(str(image_path), frame)
        rows = [measure_cold_start(model, image_path) for model in options.models]
    print_table("Cold start, to the first result", ["Model", "Seconds", "Peak MB", "Loads torch"], rows)


if __name__ == "__main__":
    main()
