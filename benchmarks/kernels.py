"""NMS against torchvision and OpenCV, and IoU k-means against vectorized NumPy, on one thread.

python benchmarks/kernels.py
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from itertools import cycle

import cv2
import numpy as np
import torch
import torchvision

from edgeheads import kmeans_anchors, nms
from edgeheads.ops.anchors import compute_mean_iou
from support.reporting import describe_hardware, print_table
from support.timing import time_interleaved

IOU = 0.45
CANDIDATES_PER_HEAD = 10
Scene = tuple[np.ndarray, np.ndarray]


def generate_crowd(count: int, seed: int, candidates_per_head: int = CANDIDATES_PER_HEAD) -> Scene:
    """Jittered candidates around heads of 12 to 60 pixels, all in one 1920x1080 frame."""
    generator = np.random.default_rng(seed)
    head_count = count // candidates_per_head
    head_indices = generator.permutation(count) % head_count
    sides = (generator.uniform(12, 60, (head_count, 1)) * [1, 1.2])[head_indices]
    centers = (
        generator.uniform(0, [1920, 1080], (head_count, 2))[head_indices]
        + generator.normal(0, 0.06, (count, 2)) * sides
    )
    sides *= generator.lognormal(0, 0.08, (count, 2))
    return np.float32(np.hstack([centers - sides / 2, centers + sides / 2])), generator.random(count, np.float32)


def generate_worst_case(layout: str, count: int) -> Scene:
    """Return a layout on which a single uniform grid would be slow."""
    xyxy, scores = generate_crowd(count, 0)
    generator = np.random.default_rng(1)
    match layout:
        case "one very large box":
            xyxy[0], scores[0] = (-1e6, -1e6, 1e6, 1e6), 2
        case "all identical":
            xyxy[:] = xyxy[0]
        case "two crowds, 4 million px apart":
            xyxy[xyxy[:, 0] > 960] += 4e6
        case "sides from 1 to 2,000 px":
            xyxy[:, 2:] = xyxy[:, :2] + np.exp(generator.uniform(0, np.log(2000), (count, 2)))
        case "stacked strips, all kept":
            xyxy[:] = np.arange(count)[:, None] * [0, 1, 0, 1] + [0, 0, 1920, 1]
    return xyxy, scores


def benchmark_nms(name: str, scenes: list[Scene], rounds: int, clock: Callable[[], float]) -> list[object]:
    """Return a table row. A timed call covers all `scenes`, so that the branch predictor cannot memorize one."""
    tensors = [(torch.from_numpy(xyxy), torch.from_numpy(scores)) for xyxy, scores in scenes]
    rects = [(np.float64(np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])), scores) for xyxy, scores in scenes]
    calls = {
        "edgeheads": lambda: [nms(*scene, IOU) for scene in scenes],
        "torchvision": lambda: [torchvision.ops.nms(*scene, IOU) for scene in tensors],
        "OpenCV": lambda: [cv2.dnn.NMSBoxes(*scene, 0, IOU) for scene in rects],
    }
    kept = calls["edgeheads"]()
    if any(actual.tolist() != expected.tolist() for actual, expected in zip(kept, calls["torchvision"](), strict=True)):
        raise SystemExit(f"{name}: the result differs from torchvision's")
    latency, *baselines = (
        timing.median / len(scenes) for timing in time_interleaved(calls, rounds, clock=clock).values()
    )
    return [name, len(kept[0]), *(f"{ms:.4f}" for ms in (latency, *baselines)), f"{min(baselines) / latency:.1f}x"]


def run_numpy_kmeans(wh: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Run Lloyd's algorithm from one k-means++ initialization, in float32, with boxes on the contiguous axis."""
    generator = np.random.default_rng(seed)
    width, height = np.ascontiguousarray(wh.T)
    area = width * height

    def compute_iou(anchors: np.ndarray) -> np.ndarray:
        intersection = np.minimum(width, anchors[:, :1]) * np.minimum(height, anchors[:, 1:])
        return intersection / (area + anchors.prod(1, keepdims=True) - intersection)

    anchors = wh[generator.integers(len(wh), size=1)]
    while len(anchors) < k:
        weights = np.float64(1 - compute_iou(anchors).max(0)) ** 2
        anchors = np.vstack([anchors, wh[generator.choice(len(wh), p=weights / weights.sum())]])
    assignments = np.full(len(wh), -1)
    for _ in range(300):
        previous, assignments = assignments, compute_iou(anchors).argmax(0)
        if np.array_equal(previous, assignments):
            break
        sums = np.stack([np.bincount(assignments, side, k) for side in (width, height)], 1)
        anchors = np.float32(sums / np.bincount(assignments, minlength=k)[:, None])
    return anchors


def benchmark_kmeans(count: int, clock: Callable[[], float], seed_count: int = 5) -> list[object]:
    generator = np.random.default_rng(0)
    wh = np.float32(generator.lognormal(3, 0.6, (count, 1)) * generator.lognormal([0, 0.15], 0.12, (count, 2)))
    anchors_by_function: dict[Callable[..., np.ndarray], dict[int, np.ndarray]] = {
        kmeans_anchors: {},
        run_numpy_kmeans: {},
    }

    def cycle_seeds(function: Callable[..., np.ndarray]) -> Callable[[], None]:
        order = cycle(range(seed_count))

        def run_next_seed() -> None:
            seed = next(order)
            anchors_by_function[function][seed] = function(wh, 9, seed)

        return run_next_seed

    latency, baseline = time_interleaved(
        {function.__name__: cycle_seeds(function) for function in anchors_by_function}, seed_count, clock=clock
    ).values()
    mean_ious = [
        f"{np.mean([compute_mean_iou(wh, anchors) for anchors in anchors_by_seed.values()]):.4f}"
        for anchors_by_seed in anchors_by_function.values()
    ]
    return [f"{count:,}", latency.median, baseline.median, f"{baseline.median / latency.median:.1f}x", *mean_ious]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cpu-time", action="store_true", help="measure thread CPU time, for a loaded system")
    clock = time.thread_time if parser.parse_args().cpu_time else time.perf_counter
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    print(describe_hardware("numpy", "torchvision"), f"OpenCV {cv2.__version__}", sep=", ")

    rows = []
    for count, scene_count, rounds in ((200, 200, 15), (2_000, 20, 15), (20_000, 3, 5)):
        rows.append(
            benchmark_nms(
                f"{count:,} clustered", [generate_crowd(count, seed) for seed in range(scene_count)], rounds, clock
            )
        )
    for layout in (
        "one very large box",
        "all identical",
        "two crowds, 4 million px apart",
        "sides from 1 to 2,000 px",
        "stacked strips, all kept",
    ):
        rows.append(benchmark_nms(f"20,000: {layout}", [generate_worst_case(layout, 20_000)], 3, clock))
    header = ["Boxes", "Kept", "edgeheads", "torchvision", "OpenCV", "Speedup over the faster"]
    print_table(f"NMS at IoU {IOU}, median ms", header, rows)

    header = ["Boxes", "edgeheads", "NumPy", "Ratio", "Mean IoU", "NumPy's mean IoU"]
    print_table(
        "k-means, k = 9, median ms over five seeds", header, [benchmark_kmeans(n, clock) for n in (1_000, 100_000)]
    )


if __name__ == "__main__":
    main()
