"""Accuracy and identity metrics of the tracker and its baselines, all on the same detections.

    python benchmarks/temporal.py DATA [--model my-model] [--step -2]

DATA/video has a directory for each MOTChallenge clip, with video.mp4 and the body boxes in gt.txt. ByteTrack needs
`pip install supervision pydeprecate` and then `pip install --no-deps trackers`, which would otherwise replace OpenCV.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgeheads import Detections, Detector
from edgeheads.temporal import FlowSettings, Lookahead, TrackerConfig
from support.mot_clips import GroundTruth, decode_video, find_clip_directories, load_ground_truth
from support.proxy_metrics import TrackingMetrics, compute_proxy_ap, compute_tracking_metrics
from support.reporting import describe_hardware, print_table
from support.tracking_baselines import (
    BYTETRACK_INITIAL_SETTINGS,
    BYTETRACK_SEARCH_SPACE,
    filter_by_score,
    run_bytetrack,
    smooth_scores,
)

MIN_SCORE = 0.01
LOOKAHEAD_SECONDS = 1.0
REDUCED_SIZE = 320
SMOOTHING_TIME_CONSTANTS = (0.1, 0.2, 0.4, 0.8)
"""In seconds. Only the best is reported."""
ZERO_FLOW = FlowSettings(warp_count=0, finest_warp_count=0)


class Metrics(NamedTuple):
    """Proxy AP of a run down to `MIN_SCORE`, and the `TrackingMetrics` of a run at the default confidence."""

    ap: float
    f1: float
    idf1: float
    switch_count: int


@dataclass
class ClipResult:
    name: str
    fps: float
    ground_truth: list[GroundTruth]
    detections: list[Detections]
    metrics_by_method: dict[str, Metrics]


def run_tracker(
    images: Sequence[np.ndarray],
    detections: Sequence[Detections],
    fps: float,
    conf: float,
    lookahead: float = 0,
    detect_every: int = 1,
    config: TrackerConfig | None = None,
) -> list[Detections]:
    tracker: Lookahead[None] = Lookahead(lookahead, conf, config)
    results = []
    for index, (image, heads) in enumerate(zip(images, detections, strict=True)):
        results += tracker.push(image, None if index % detect_every else heads, index / fps, None)
    return [heads for _, heads, _ in results + tracker.flush()]


def evaluate_clip(directory: Path, detector: Detector, reduced_detector: Detector, frame_step: int) -> ClipResult:
    images, fps = decode_video(directory / "video.mp4")
    ground_truth = load_ground_truth(directory / "gt.txt", range(len(images))[::frame_step])
    images, fps = images[::frame_step], fps / abs(frame_step)
    detections = [detector(image, MIN_SCORE) for image in images]
    reduced_detections = [reduced_detector(image, MIN_SCORE) for image in images]

    def evaluate(all_results: list[Detections], default_results: list[Detections]) -> Metrics:
        tracking_metrics = compute_tracking_metrics(default_results, ground_truth)
        return Metrics(compute_proxy_ap(all_results, ground_truth), *tracking_metrics)

    def evaluate_detections(results: list[Detections]) -> Metrics:
        return evaluate(results, filter_by_score(results, detector.conf))

    def evaluate_tracker(inputs: list[Detections], **options: Any) -> Metrics:
        runs = (run_tracker(images, inputs, fps, conf, **options) for conf in (MIN_SCORE, detector.temporal_conf))
        return evaluate(*runs)

    metrics_by_method = {
        "Detector alone": evaluate_detections(detections),
        **{
            f"Score smoothing on IoU tracks, {seconds} s": evaluate_detections(smooth_scores(detections, fps, seconds))
            for seconds in SMOOTHING_TIME_CONSTANTS
        },
        "Tracker with zero flow": evaluate_tracker(
            detections, config=TrackerConfig(patch_flow=ZERO_FLOW, camera_flow=ZERO_FLOW)
        ),
        "Tracker": evaluate_tracker(detections),
        f"Tracker, lookahead={LOOKAHEAD_SECONDS:g}": evaluate_tracker(detections, lookahead=LOOKAHEAD_SECONDS),
        "Tracker, detect_every=3": evaluate_tracker(detections, detect_every=3),
        f"Detector alone, size={REDUCED_SIZE}": evaluate_detections(reduced_detections),
        f"Tracker, size={REDUCED_SIZE}": evaluate_tracker(reduced_detections),
    }
    return ClipResult(directory.name, fps, ground_truth, detections, metrics_by_method)


def print_accuracy(clips: list[ClipResult], detector: Detector) -> None:
    means = {
        method: Metrics(*np.mean([clip.metrics_by_method[method] for clip in clips], axis=0))
        for method in clips[0].metrics_by_method
    }
    for method in sorted((name for name in means if name.startswith("Score smoothing")), key=means.get)[:-1]:
        del means[method]
    rows = []
    for method, mean in means.items():
        baseline_ap = means[f"Detector alone, size={REDUCED_SIZE}" if "size=" in method else "Detector alone"].ap
        gains = f"{100 * (mean.ap - baseline_ap):+.1f}", f"{(mean.ap - baseline_ap) / (1 - baseline_ap):.0%}"
        rows.append([method, *(clip.metrics_by_method[method].ap for clip in clips), mean.ap, *gains, mean.f1])
    clip_names = [f"{clip.name}, {clip.fps:.3g} fps" for clip in clips]
    print_table(
        f"Proxy AP down to {MIN_SCORE}, and F1 at the default confidence "
        f"({detector.conf} for the detector, {detector.temporal_conf} for the tracker)",
        ["Method", *clip_names, "Mean", "Gain in points", "Error reduction", "F1"],
        rows,
    )


def print_identity_metrics(clips: list[ClipResult]) -> None:
    @cache
    def evaluate_bytetrack(**settings: float) -> list[TrackingMetrics]:
        return [
            compute_tracking_metrics(run_bytetrack(clip.detections, clip.fps, **settings), clip.ground_truth)
            for clip in clips
        ]

    best_settings = BYTETRACK_INITIAL_SETTINGS
    for name, values in BYTETRACK_SEARCH_SPACE.items():
        candidates = [{**best_settings, name: value} for value in values]
        best_settings = max(candidates, key=lambda settings: sum(row.idf1 for row in evaluate_bytetrack(**settings)))
    methods = [name for name in clips[0].metrics_by_method if name.startswith("Tracker") and "size=" not in name]
    metrics_by_method = {
        "ByteTrack": evaluate_bytetrack(**best_settings),
        **{method: [clip.metrics_by_method[method] for clip in clips] for method in methods},
    }
    print_table(
        "IDF1 (identity switches) at the default confidence",
        ["Method", *(clip.name for clip in clips), "Switches"],
        [
            [method, *(f"{row.idf1:.3f} ({row.switch_count})" for row in rows), sum(row.switch_count for row in rows)]
            for method, rows in metrics_by_method.items()
        ],
    )
    print(f"ByteTrack, tuned for mean IDF1 on these clips: {best_settings}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="nano")
    parser.add_argument(
        "--step", type=int, default=1, help="use every STEP-th frame; a negative value reverses the clips"
    )
    options = parser.parse_args()
    directories = find_clip_directories(options.data)
    detector, reduced_detector = (Detector(options.model, "cpu", size=size, threads=1) for size in (None, REDUCED_SIZE))
    clips = [evaluate_clip(directory, detector, reduced_detector, options.step) for directory in directories]
    print_accuracy(clips, detector)
    print_identity_metrics(clips)
    hardware = describe_hardware("numba", "trackers", "motmetrics")
    print(f"{options.model}, {detector.precision}, size {detector.size}; {hardware}")


if __name__ == "__main__":
    main()
