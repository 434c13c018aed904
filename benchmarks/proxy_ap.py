"""Score a tracker's head boxes against body boxes: proxy AP, F1, IDF1 and identity switches.

    python benchmarks/proxy_ap.py GROUND_TRUTH RESULTS

Both files are in MOTChallenge format. RESULTS has rows of `frame,id,left,top,width,height,score`, with frames numbered
from 1, as `edgeheads track` writes them. Proxy AP needs results down to a low score, and the others at the threshold
in use. support/proxy_metrics.py has the matching rule.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from edgeheads import Detections
from edgeheads.ops.boxes import xywh_to_xyxy
from support.mot_clips import load_ground_truth
from support.proxy_metrics import compute_proxy_ap, compute_tracking_metrics


def load_results(path: Path, frame_count: int) -> list[Detections]:
    """Return the detections of each of the first `frame_count` frames."""
    lines = path.read_text().strip().splitlines()
    rows = np.loadtxt(lines, delimiter=",", ndmin=2) if lines else np.empty((0, 7))
    if (rows[:, 0] < 1).any():
        raise SystemExit(f"{path}: frames must be numbered from 1, not {rows[:, 0].min():g}")
    heads = Detections(xywh_to_xyxy(rows[:, 2:6]), rows[:, 6], rows[:, 1])
    return [heads[rows[:, 0] == index + 1] for index in range(frame_count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ground_truth", type=Path)
    parser.add_argument("results", type=Path)
    options = parser.parse_args()
    ground_truth = load_ground_truth(options.ground_truth)
    results = load_results(options.results, len(ground_truth))
    f1, idf1, switch_count = compute_tracking_metrics(results, ground_truth)
    print(f"proxy AP {compute_proxy_ap(results, ground_truth):.3f}")
    print(f"F1 {f1:.3f}, IDF1 {idf1:.3f}, identity switches {switch_count}")


if __name__ == "__main__":
    main()
