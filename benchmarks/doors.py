"""Crossing accuracy with default settings, and the detector's AP on an overhead view.

    python benchmarks/doors.py DATA [--synthetic DIRECTORY] [--model my-model] [--variant mirrored ...]

DATA/doors and DATA/video have a directory for each clip, with video.mp4, and crossings.csv or gt.txt. `--synthetic` is
the output of `edgeheads synthesize --clips 5 --seconds 30 --fps 12 --seed 2`.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from edgeheads import Detector
from edgeheads.evaluation.crossings import CrossingScore
from edgeheads.temporal import FEED_CONF
from support.center_metrics import compute_center_ap
from support.door_clips import (
    HELD_OUT_CLIPS,
    VARIANTS,
    CachingDetector,
    Clip,
    Variant,
    create_variant,
    load_door_clips,
    load_oblique_clips,
    score_clip,
    track_clip,
)
from support.proxy_metrics import compute_tracking_metrics
from support.reporting import describe_hardware, print_table


def evaluate_clips(title: str, clips: Iterable[Clip], detector: Detector, variants: Sequence[Variant]) -> None:
    """Print the counts and F1 on each clip's main lines, F1 on all its lines, and F1 in each further variant."""
    rows, totals, notes = [], [CrossingScore()] * (len(variants) + 1), []
    for clip in clips:
        cache = CachingDetector(detector)
        frames = track_clip(clip, cache)
        scores = list(score_clip(clip, frames))
        for variant in variants[1:]:
            changed = create_variant(clip, variant)
            scores.append(score_clip(changed, track_clip(changed, cache))[0])
        totals = [total + score for total, score in zip(totals, scores, strict=True)]
        rows.append([clip.name + " (held out)" * (clip.name in HELD_OUT_CLIPS), *format_scores(scores)])
        if clip.name == "pamela-boarding":
            detections = [cache(image, FEED_CONF) for image in clip.images]
            notes.append(
                f"{clip.name}: the detector's AP by centers is {compute_center_ap(detections, clip.tracks):.3f}"
            )
        elif clip.tracks and "x=0.5" in clip.lines:
            _, idf1, switch_count = compute_tracking_metrics([frame.heads for frame in frames], clip.tracks)
            notes.append(f"{clip.name}: IDF1 {idf1:.3f}, {switch_count} identity switches")
    header = ["Clip", "True", "Counted", "Paired", "F1", "F1, all lines", *(f"F1, {name}" for name in variants[1:])]
    print_table(title, header, [*rows, ["All", *format_scores(totals)]])
    print("", *notes, sep="\n")


def format_scores(scores: Sequence[CrossingScore]) -> list[float]:
    main = scores[0]
    return [main.true_count, main.counted_count, main.matched_count, *(score.f1 for score in scores)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--synthetic", type=Path)
    parser.add_argument("--model", default="nano")
    parser.add_argument("--variant", nargs="*", choices=VARIANTS[1:], default=VARIANTS[1:], help="of the door clips")
    options = parser.parse_args()
    detector, original = Detector(options.model, "cpu", threads=1), VARIANTS[:1]
    evaluate_clips("Doors", load_door_clips(options.data / "doors"), detector, [*original, *options.variant])
    evaluate_clips("Oblique views", load_oblique_clips(options.data / "video"), detector, original)
    if options.synthetic:
        evaluate_clips("Synthetic doors", load_door_clips(options.synthetic / "clips"), detector, original)
    print(f"{options.model}, {detector.precision}; {describe_hardware('onnxruntime', 'motmetrics')}")


if __name__ == "__main__":
    main()
