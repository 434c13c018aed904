"""Accuracy and time of the dense flow, and time of the tracker's step, against OpenCV's DIS flow on one thread.

    python benchmarks/flow.py DATA

DATA/flow has a directory for each Middlebury pair, with frame10.png, frame11.png and flow10.flo.
"""

from __future__ import annotations

import argparse
import itertools
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edgeheads import Detections, TemporalConsistency, optical_flow
from edgeheads.imaging import read_image
from support.reporting import describe_hardware, print_table
from support.timing import time_interleaved

FPS = 30
MAX_VALID_FLOW = 1e6  # Middlebury marks unknown flow with larger values


def read_image_pair(directory: Path) -> list[np.ndarray]:
    return [read_image(directory / f"frame{number}.png") for number in (10, 11)]


def benchmark_dense_flow(pair_directories: list[Path]) -> None:
    dis, metrics_by_pair = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM), {}
    for directory in pair_directories:
        images = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in read_image_pair(directory)]
        ground_truth = cv2.readOpticalFlow(str(directory / "flow10.flo"))
        is_valid = np.abs(ground_truth).max(2) < MAX_VALID_FLOW
        calls = {"edgeheads": partial(optical_flow, *images), "DIS": partial(dis.calc, *images, None)}
        errors = [float(np.linalg.norm((call() - ground_truth)[is_valid], axis=1).mean()) for call in calls.values()]
        timings = time_interleaved(calls, 15, 1, time.thread_time)
        metrics_by_pair[directory.name] = [*errors, *(timing.median for timing in timings.values())]
    metrics_by_pair["mean"] = np.mean(list(metrics_by_pair.values()), axis=0).tolist()
    print_table(
        "Dense flow against DIS medium: mean endpoint error in pixels, and median milliseconds",
        ["Pair", "Error", "DIS error", "Ratio", "Time", "DIS time", "Ratio"],
        [
            [name, error, dis_error, error / dis_error, f"{ms:.1f}", f"{dis_ms:.1f}", ms / dis_ms]
            for name, (error, dis_error, ms, dis_ms) in metrics_by_pair.items()
        ],
    )


def create_crowd_step(background: np.ndarray, head_count: int) -> Callable[[], object]:
    """Return a function that tracks the next 1080p frame of a panning scene, with 10% of the detections missing."""
    rng = np.random.default_rng(0)
    scene = cv2.resize(background, (1920 + 32, 1080))
    column_count = math.ceil(math.sqrt(max(head_count, 1) * 16 / 9))
    spacing = 1800 / column_count
    centers = (np.stack(np.divmod(np.arange(head_count), column_count)[::-1], axis=1) + 0.5) * spacing + (60, 0)
    half_size, frames = min(spacing / 4, 30), []
    for shift in [*range(0, 32, 4), *range(32, 0, -4)]:
        detected = (centers + rng.normal(0, half_size / 10, centers.shape) - (shift, 0))[rng.random(head_count) > 0.1]
        xyxy = np.hstack([detected - half_size, detected + half_size])
        frames.append((scene[:, shift : shift + 1920].copy(), Detections(xyxy, rng.uniform(0.5, 0.9, len(xyxy)))))
    tracker, frame_indices = TemporalConsistency(), itertools.count()

    def track_next_frame() -> Detections:
        index = next(frame_indices)
        return tracker.update(*frames[index % len(frames)], index / FPS)

    for _ in frames:
        heads = track_next_frame()
    if abs(len(heads) - head_count) > 0.05 * head_count:
        raise SystemExit(f"the tracker reports {len(heads)} heads, expected {head_count}")
    return track_next_frame


def benchmark_tracker(pair_directory: Path) -> None:
    images = read_image_pair(pair_directory)
    dis_images = [cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (640, 360)) for image in images]
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    calls = {str(head_count): create_crowd_step(images[0], head_count) for head_count in (0, 30, 300, 3000)}
    timings = time_interleaved({**calls, "DIS": partial(dis.calc, *dis_images, None)}, 16, 8, time.thread_time)
    dis_ms = timings.pop("DIS").median
    print_table(
        f"One tracker step on a 1920×1080 frame, against DIS ultrafast on one 640×360 pair ({dis_ms:.2f} ms)",
        ["Heads", "Median ms", "Ratio to DIS"],
        [[head_count, timing.median, timing.median / dis_ms] for head_count, timing in timings.items()],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    flow_directory = parser.parse_args().data / "flow"
    pair_directories = sorted(path.parent for path in flow_directory.glob("*/flow10.flo"))
    if not pair_directories:
        parser.error(f"{flow_directory} has no subdirectory with a flow10.flo")
    cv2.setNumThreads(1)
    benchmark_dense_flow(pair_directories)
    benchmark_tracker(pair_directories[0])
    print(f"{describe_hardware('numba')}, OpenCV {cv2.__version__}")


if __name__ == "__main__":
    main()
