"""Run `edgeheads adapt` on the first half of PAMELA-UANDES' boarding clip, and score both models on the second half.

    taskset -c 0 python benchmarks/adapt.py DATA --model nano --steps 600

DATA has doors/pamela-boarding/{video.mp4,gt.txt,crossings.csv} and heads/scut-b/val.json. Unknown options go to
`edgeheads adapt`. PAMELA's boxes cover head and shoulders, so a detection matches a box that contains its center.
SCUT-HEAD B, at the initial model's input size, measures forgetting.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from edgeheads import Detector, LineCounter
from edgeheads.evaluation import score
from edgeheads.evaluation.crossings import LineCrossing, read_crossings, score_crossings
from edgeheads.labels import load_labels
from support.center_metrics import compute_center_ap
from support.mot_clips import decode_video, load_ground_truth
from support.reporting import describe_hardware, print_table

DOOR_LINE = ((0, 0.4), (1, 0.4))
MIN_SCORE = 0.01


def score_second_half(detector: Detector, clip_directory: Path, images: list[np.ndarray], fps: float) -> list[object]:
    """Return the AP, and the correct, counted and true crossings."""
    start = len(images) // 2
    ground_truth = load_ground_truth(clip_directory / "gt.txt", range(start, len(images)))
    ap = compute_center_ap(detector(images[start:], MIN_SCORE), ground_truth)
    line = LineCounter(*DOOR_LINE)
    counted = [
        LineCrossing(start / fps + crossing.time, "door", crossing.direction)
        for frame in detector.stream(images[start:], fps=fps)
        for crossing in line.update(frame)
    ]
    truth = [crossing for crossing in read_crossings(clip_directory / "crossings.csv") if crossing.time >= start / fps]
    crossing_score = score_crossings(counted, truth)
    return [ap, crossing_score.matched_count, crossing_score.counted_count, crossing_score.true_count]


def run_adapt(images: list[np.ndarray], fps: float, arguments: list[str]) -> float:
    """Run the command on lossless copies of `images`, and return its CPU time in seconds."""
    with TemporaryDirectory() as directory:
        for index, image in enumerate(images):
            cv2.imwrite(f"{directory}/{index:06d}.png", image)
        # The fork server's workers are not descendants that the command waits for, so their time would be missing.
        script = "import multiprocessing as m; m.set_start_method('spawn'); from edgeheads.__main__ import run; run()"
        subprocess.run([sys.executable, "-c", script, "adapt", directory, "--fps", str(fps), *arguments], check=True)
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--model", default="nano", help="the initial model")
    parser.add_argument("--out", help="where to keep the adapted model")
    options, adapt_arguments = parser.parse_known_args()
    clip_directory = options.data_directory / "doors/pamela-boarding"
    images, fps = decode_video(clip_directory / "video.mp4")
    samples = load_labels(options.data_directory / "heads/scut-b/val.json")
    with TemporaryDirectory() as temporary_directory:
        output_directory = options.out or temporary_directory
        arguments = ["--model", options.model, "--out", output_directory, *adapt_arguments]
        cpu_seconds = run_adapt(images[: len(images) // 2], fps, arguments)
        initial, adapted = Detector(options.model), Detector(output_directory)
    rows = []
    for name, detector in (("initial", initial), ("adapted", adapted)):
        detections = detector([sample.path for sample in samples], MIN_SCORE, size=initial.size)
        scut_ap = score(samples, detections, detector.conf).ap50
        rows.append([name, detector.size, *score_second_half(detector, clip_directory, images, fps), scut_ap])
    print(describe_hardware("torch", "onnxruntime"))
    header = ["model", "size", "AP by centers", "correct", "counted", "true", "SCUT-HEAD B AP50"]
    print_table(f"Second half of the clip, after {cpu_seconds:.0f} CPU seconds of adapt", header, rows)


if __name__ == "__main__":
    main()
