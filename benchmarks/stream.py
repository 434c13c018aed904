"""End-to-end stream benchmarks: line crossings on real clips, `detect_every` throughput, and file-to-tracks throughput.

    python benchmarks/stream.py DATA [--only crossings skipping tracks] [--models nano my-model]

DATA/video contains one directory per MOTChallenge clip, with video.mp4 and body boxes in gt.txt. The baseline has the
same dependencies as benchmarks/speed.py and benchmarks/temporal.py. The latter measures the accuracy of detect_every=3.
"""

from __future__ import annotations

import argparse
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from edgeheads import Detections, Detector, Frame, LineCounter
from edgeheads.inference.letterbox import letterbox
from edgeheads.temporal import FEED_CONF
from support.mot_clips import decode_video, find_clip_directories, load_ground_truth
from support.reporting import describe_hardware, print_table
from support.timing import time_interleaved

MOVING_CAMERA_CLIP = "mot16-11"
TIMED_FRAME_COUNT = 120  # from the start of each clip
MIN_FPS_FOR_SKIPPING = 25
Clock = Callable[[], float]


def count_crossings(frames: Iterable[Frame]) -> str:
    """Return the rightward and leftward crossings of the vertical center line, as a table cell."""
    line = LineCounter((0.5, 0), (0.5, 1))
    for frame in frames:
        line.update(frame)
    return f"{line.in_count} / {line.out_count}"


def generate_ground_truth_frames(path: Path, image: np.ndarray, fps: float) -> Iterator[Frame]:
    """Yield each labeled body as a point at its center, for which a line's hysteresis margin is 1% of the width."""
    for index, people in enumerate(load_ground_truth(path)):
        centers = (people.bodies[:, :2] + people.bodies[:, 2:]) / 2
        yield Frame(image, Detections(np.tile(centers, 2), np.ones(len(centers)), people.ids), index, index / fps)


def benchmark_crossings(clip_directories: list[Path], detectors: dict[str, Detector]) -> None:
    rows = []
    for directory in clip_directories:
        if directory.name == MOVING_CAMERA_CLIP:
            continue
        images, fps = decode_video(video_path := directory / "video.mp4")
        expected = count_crossings(generate_ground_truth_frames(directory / "gt.txt", images[0], fps))
        for model, detector in detectors.items():
            counts = [
                count_crossings(detector.stream(video_path)),
                count_crossings(detector.stream(images[::2], fps=fps / 2)),
                count_crossings(detector.stream(video_path, detect_every=3)),
                count_crossings(detector.stream(video_path, lookahead=1.0)),
            ]
            rows.append([directory.name, f"{fps:g}", model, expected, *counts])
    header = ["Clip", "fps", "Model", "Ground truth", "Defaults", "Half frame rate", "detect_every=3", "lookahead=1"]
    print_table("Crossings of the vertical center line, rightward / leftward", header, rows)


def consume_stream(detector: Detector, source: object, **options: object) -> None:
    with detector.stream(source, **options) as stream:
        deque(islice(stream, TIMED_FRAME_COUNT), maxlen=0)


def measure_fps(calls: dict[str, Callable[[], None]], frame_count: int, rounds: int, clock: Clock) -> list[float]:
    """Return the best frames per second of each call, given that it processes `frame_count` frames."""
    return [1000 * frame_count / timing.best for timing in time_interleaved(calls, rounds, clock=clock).values()]


def benchmark_skipping(clip_directories: list[Path], detectors: dict[str, Detector], rounds: int, clock: Clock) -> None:
    rows = []
    for directory in clip_directories:
        images, fps = decode_video(directory / "video.mp4")
        if fps < MIN_FPS_FOR_SKIPPING:
            continue
        images = images[:TIMED_FRAME_COUNT]
        for model, detector in detectors.items():
            run = partial(consume_stream, detector, images, fps=fps)
            calls = {
                "temporal=False": partial(run, temporal=False),
                "detect_every=1": run,
                "detect_every=3": partial(run, detect_every=3),
            }
            rates = untracked_fps, tracked_fps, skipping_fps = measure_fps(calls, len(images), rounds, clock)
            speedups = [f"{skipping_fps / baseline_fps:.2f}x" for baseline_fps in (tracked_fps, untracked_fps)]
            rows.append([directory.name, model, *(f"{rate:.0f}" for rate in rates), *speedups])
    header = ["Clip", "Model", "temporal=False", "detect_every=1", "detect_every=3", "3 against 1", "3 against False"]
    print_table("Frames per second on decoded frames, one thread", header, rows)


def run_baseline(path: Path, predict: Callable[[np.ndarray], object], detections: list[Detections], fps: float) -> None:
    """Run YOLO26n and ByteTrack. The YOLO weights are random, so ByteTrack receives edgeheads' `detections`."""
    from support.tracking_baselines import BYTETRACK_INITIAL_SETTINGS, run_bytetrack

    capture = cv2.VideoCapture(str(path))
    for _ in detections:
        predict(capture.read()[1])
    run_bytetrack(detections, fps, **BYTETRACK_INITIAL_SETTINGS)


def benchmark_tracks(
    clip_directories: list[Path], model: str, thread_counts: list[int], rounds: int, clock: Clock
) -> None:
    from support.yolo_baseline import create_yolo_predictor

    rows = []
    for thread_count in thread_counts:
        detector = Detector(model, "cpu", threads=thread_count)
        for directory in clip_directories:
            images, fps = decode_video(video_path := directory / "video.mp4")
            images = images[:TIMED_FRAME_COUNT]
            detections = [detector(image, FEED_CONF) for image in images]
            input_shape = letterbox(images[0], detector.size)[0].shape[-3:-1]
            predict = create_yolo_predictor(*input_shape, "fp32", thread_count)
            calls = {
                "edgeheads": partial(consume_stream, detector, video_path),
                "baseline": partial(run_baseline, video_path, predict, detections, fps),
            }
            edgeheads_fps, baseline_fps = measure_fps(calls, len(images), rounds, clock)
            speedup = f"{edgeheads_fps / baseline_fps:.2f}x"
            rows.append([directory.name, thread_count, f"{edgeheads_fps:.0f}", f"{baseline_fps:.1f}", speedup])
    header = ["Clip", "Network threads", f"edgeheads {model}", "YOLO26n FP32 + ByteTrack", "Ratio"]
    print_table("File to tracks, frames per second. Both may decode on other threads.", header, rows)


def main() -> None:
    sections = ["crossings", "skipping", "tracks"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--models", nargs="+", default=["nano"], help="the tracks section uses only the first")
    parser.add_argument("--threads", nargs="+", type=int, default=[1], help="network threads in the tracks section")
    parser.add_argument("--cpu-time", action="store_true", help="for a loaded system; excludes gains from concurrency")
    options = parser.parse_args()
    clip_directories = find_clip_directories(options.data)
    detectors = {model: Detector(model, "cpu", threads=1) for model in options.models}
    clock = time.process_time if options.cpu_time else time.perf_counter
    if "crossings" in options.only:
        benchmark_crossings(clip_directories, detectors)
    if "skipping" in options.only:
        benchmark_skipping(clip_directories, detectors, rounds=2, clock=clock)
    if "tracks" in options.only:
        benchmark_tracks(clip_directories, options.models[0], options.threads, rounds=1, clock=clock)
    print(describe_hardware("onnxruntime", "numba"))


if __name__ == "__main__":
    main()
