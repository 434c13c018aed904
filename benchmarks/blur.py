"""`edgeheads blur`: coverage, speed against deface, and peak memory.

    python benchmarks/blur.py coverage CLIP... [--frames 60]
    python benchmarks/blur.py speed CLIP --deface-python PYTHON [--frames 150] [--cores 1]
    python benchmarks/blur.py memory CLIP [--frames 60]

It needs Linux and the ffmpeg program. Install deface in its own environment: `pip install deface onnx onnxruntime`.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

from edgeheads import Detector
from edgeheads.imaging import ImageArray
from edgeheads.model.artifacts import BUNDLED_MODELS
from support.reporting import describe_hardware, print_table

EDGEHEADS = [sys.executable, "-m", "edgeheads"]
# deface has no thread option, and ONNX Runtime's default ignores the affinity mask, so its threads would contend.
DEFACE_SCRIPT = """
import functools, sys, onnxruntime
from deface.deface import main
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv.pop(1))
onnxruntime.InferenceSession = functools.partial(onnxruntime.InferenceSession, sess_options=options)
main()
"""
MAX_BLACK_LEVEL = 24  # of `--style solid`, after compression
MIN_BLACK_FRACTION = 0.9  # of a covered head's box


def write_excerpt(clip: Path, path: Path, frame_count: int, scale: str = "iw:ih") -> Path:
    """Encode the first frames of `clip`, which is repeated if it is too short."""
    options = ["-frames:v", str(frame_count), "-vf", f"scale={scale},setsar=1", "-preset", "veryfast", "-crf", "18"]
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-stream_loop", "-1", "-i", clip, *options, path], check=True)
    return path


def measure_command(*command: object) -> tuple[float, float, float]:
    """Run a command, and return its wall seconds, CPU seconds and peak resident megabytes."""
    start_time = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed with the wait status {status}")
    return time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def is_bare(image: ImageArray, box: np.ndarray) -> bool:
    """Return whether a box of an output with `--style solid` is not black."""
    left, top, right, bottom = np.rint(box).astype(int)
    region = image[top:bottom, left:right]
    return bool(region.size) and (region.max(2) <= MAX_BLACK_LEVEL).mean() < MIN_BLACK_FRACTION


def measure_coverage(arguments: argparse.Namespace, directory: Path) -> None:
    """Count bare boxes: each model's detections at half its `conf`, and its tracks' first ones, 2 frames early."""
    rows = []
    for clip in arguments.clips:
        excerpt = write_excerpt(clip, directory / "excerpt.mp4", arguments.frames)
        measure_command(*EDGEHEADS, "blur", excerpt, "-o", directory / "out.mp4", "--style", "solid", "--threads", 1)
        with av.open(directory / "out.mp4") as container:
            outputs = [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]
        black_fraction = np.mean([(image.max(2) <= MAX_BLACK_LEVEL).mean() for image in outputs])
        for model in BUNDLED_MODELS:
            detector, seen_ids, heads, starts = Detector(model, threads=1), set(), [], []
            for frame in detector.stream(excerpt, detect_every=1):
                heads += [is_bare(outputs[frame.index], box) for box in detector(frame.image, detector.conf / 2).xyxy]
                for box in frame.heads.xyxy[~np.isin(frame.heads.ids, list(seen_ids))]:
                    starts += [is_bare(image, box) for image in outputs[max(frame.index - 2, 0) : frame.index]]
                seen_ids.update(frame.heads.ids.tolist())
            counts = [f"{sum(values)} of {len(values)}" for values in (heads, starts)]
            rows.append([clip.parent.name, model, *counts, f"{black_fraction:.1%}"])
    print_table("Coverage", ["clip", "model", "bare heads", "bare before a track", "black pixels"], rows)


def measure_speed(arguments: argparse.Namespace, directory: Path) -> None:
    """Time both commands with their defaults on 720p, including startup, on the same cores."""
    excerpt = write_excerpt(arguments.clips[0], directory / "excerpt.mp4", arguments.frames, "1280:720")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-arguments.cores :])
    rows = [
        [name, *measure_command(*command, excerpt, "-o", directory / f"{name}.mp4")]
        for name, command in (
            ("edgeheads", [*EDGEHEADS, "blur"]),
            ("deface", [arguments.deface_python, "-c", DEFACE_SCRIPT, arguments.cores]),
        )
    ]
    print_table(f"{arguments.frames} frames of 720p", ["command", "wall s", "CPU s", "peak MB"], rows)


def measure_memory(arguments: argparse.Namespace, directory: Path) -> None:
    """Compare the peak memory on an excerpt and on one ten times as long, with the faster model."""
    rows, output = [], directory / "out.mp4"
    for frame_count in (arguments.frames, 10 * arguments.frames):
        excerpt = write_excerpt(arguments.clips[0], directory / "excerpt.mp4", frame_count)
        commands = (
            ["blur", excerpt, "-o", output, "--review", directory / "review.html"],
            ["track", excerpt, "--blur", "--lookahead", 1, "--save", output],
        )
        peaks = [measure_command(*EDGEHEADS, *command, "--model", "nano", "--threads", 1)[2] for command in commands]
        rows.append([frame_count, *map(round, peaks)])
    print_table("Peak memory, MB", ["frames", "blur --review", "track --blur --lookahead 1"], rows)


def main() -> None:
    measurements = {"coverage": measure_coverage, "speed": measure_speed, "memory": measure_memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("clips", nargs="+", type=Path)
    parser.add_argument("--frames", type=int, default=60)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--deface-python", default=sys.executable)
    arguments = parser.parse_args()
    print(describe_hardware("av", "onnxruntime"))
    with tempfile.TemporaryDirectory() as directory:
        measurements[arguments.measurement](arguments, Path(directory))


if __name__ == "__main__":
    main()
