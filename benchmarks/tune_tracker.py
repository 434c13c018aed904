"""Tune `TrackerConfig` by coordinate search, and ablate each part of the tracker.

    python benchmarks/tune_tracker.py DATA SYNTHETIC [--model my-model] [--minutes 20] [--ablate]

DATA is as for doors.py. SYNTHETIC is the output of `edgeheads synthesize --clips 5 --seconds 30 --fps 12 --seed 1`.
The clips of `HELD_OUT_CLIPS`, and all mirrored and reversed clips, take no part.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

from edgeheads import Detector
from edgeheads.evaluation.crossings import CrossingScore
from edgeheads.temporal import TrackerConfig
from support.door_clips import (
    HELD_OUT_CLIPS,
    CachingDetector,
    Clip,
    create_variant,
    load_door_clips,
    load_oblique_clips,
    score_clip,
    track_clip,
)
from support.proxy_metrics import compute_tracking_metrics
from support.reporting import print_table

SEARCH_FACTORS = {
    "motion_odds_ratio": 1.5,
    "body_radius_head_sizes": 1.3,
    "size_evidence_weight": 1.8,
    "initial_velocity_std_head_sizes_per_second": 1.5,
    "velocity_noise_std_head_sizes_per_second": 1.7,
    "max_association_cost": 1.15,
    "appearance_distance_scale": 1.6,
    "miss_decay_seconds": 2.0,
    "crowd_density_heads": 1.8,
    "body_part_gap_fraction": 1.6,
    "track_start_conf_fraction": 1.25,
    "association_log_size_std": 1.4,
    "rejoin_distance_head_sizes": 1.4,
    "origin_interval_seconds": 1.7,
    "min_hit_fraction": 1.7,
    "score_memory_seconds": 1.8,
    "head_log_size_std": 1.4,
    "recent_score_fraction": 1.5,
}
"""Each parameter is multiplied and divided by its factor."""
ABLATIONS = {
    "head size model": {"size_evidence_weight": 0},
    "motion rescoring": {"motion_odds_ratio": 1},
    "body parts": {"body_part_weight": 0},
    "appearance": {"max_appearance_cost": 0},
    "rejoining": {"rejoin_seconds": 1e-6},
    "origins": {"origin_interval_seconds": 1e-6},
    "duplicate track removal": {"duplicate_track_score_fraction": 0},
    "illumination compensation": {"illumination_change_fraction": 1},
}
MIN_GAIN = 0.0015  # a smaller one is a crossing or two, and mostly noise
SWITCH_PENALTY = 0.002
COLUMNS = ("Objective", "Door F1", "Synthetic F1", "Oblique F1", "Oblique IDF1", "Switches")


def evaluate_config(
    config: TrackerConfig,
    detector: CachingDetector,
    doors: Sequence[Clip],
    synthetic: Sequence[Clip],
    oblique: Sequence[Clip],
) -> tuple[float, ...]:
    """Return the values of `COLUMNS`. Real doors count twice, and their main lines three times."""
    door_score = synthetic_score = oblique_score = CrossingScore()
    for clip in doors:
        main, everything = score_clip(clip, track_clip(clip, detector, config))
        door_score += main + main + everything
    for clip in synthetic:
        synthetic_score += score_clip(clip, track_clip(clip, detector, config))[1]
    metrics = []
    for clip in oblique:
        frames = track_clip(clip, detector, config)
        oblique_score += score_clip(clip, frames)[1]
        metrics.append(compute_tracking_metrics([frame.heads for frame in frames], clip.tracks))
    idf1, switch_count = float(np.mean([row.idf1 for row in metrics])), sum(row.switch_count for row in metrics)
    f1_values = door_score.f1, synthetic_score.f1, oblique_score.f1
    objective = float(np.average([*f1_values, idf1], weights=(2, 1, 1, 0.5))) - SWITCH_PENALTY * switch_count / 2
    return objective, *f1_values, idf1, switch_count


def search_coordinates(evaluate: Callable[[TrackerConfig], tuple[float, ...]], minutes: float) -> TrackerConfig:
    """Change one parameter at a time, until a full cycle gains nothing or `minutes` of processor time are spent."""
    config, unchanged_count = TrackerConfig(), 0
    best = evaluate(config)
    print("defaults", np.round(best, 3), flush=True)
    deadline = time.process_time() + 60 * minutes
    for name, factor in cycle(SEARCH_FACTORS.items()):
        if unchanged_count == len(SEARCH_FACTORS) or time.process_time() > deadline:
            break
        unchanged_count += 1
        for multiplier in (factor, 1 / factor):
            value = float(f"{getattr(config, name) * multiplier:.2g}")
            if value > 1 and name.endswith("_fraction"):
                continue
            result = evaluate(candidate := replace(config, **{name: value}))
            is_better = result[0] > best[0] + MIN_GAIN
            print(f"{name}={value}", np.round(result, 3), "accepted" if is_better else "", flush=True)
            if is_better:
                config, best, unchanged_count = candidate, result, 0
                break
    return config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("synthetic", type=Path)
    parser.add_argument("--model", default="nano")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--ablate", action="store_true", help="disable each part in turn, instead of searching")
    options = parser.parse_args()
    np.set_printoptions(suppress=True)
    detector = CachingDetector(Detector(options.model, "cpu", threads=1))
    doors, synthetic, oblique = (
        [clip for clip in clips if clip.name not in HELD_OUT_CLIPS]
        for clips in (
            load_door_clips(options.data / "doors"),
            load_door_clips(options.synthetic / "clips"),
            load_oblique_clips(options.data / "video"),
        )
    )
    doors += [create_variant(clip, "5 fps") for clip in doors]

    def evaluate(config: TrackerConfig) -> tuple[float, ...]:
        return evaluate_config(config, detector, doors, synthetic, oblique)

    if options.ablate:
        rows = [[name, *evaluate(TrackerConfig(**changes))] for name, changes in {"nothing": {}, **ABLATIONS}.items()]
        print_table("The tracker on its tuning clips, with one part disabled", ["Disabled", *COLUMNS], rows)
    else:
        config = search_coordinates(evaluate, options.minutes)
        print(
            {name: value for name in SEARCH_FACTORS if (value := getattr(config, name)) != getattr(TrackerConfig, name)}
        )


if __name__ == "__main__":
    main()
