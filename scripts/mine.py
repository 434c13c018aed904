"""Crop patches around a model's errors on training images, and write them as a new labeled dataset.

python scripts/mine.py crowd nobody=2 people=0.5 --model nano --out mined
"""

from __future__ import annotations

import argparse
from pathlib import Path

from edgeheads import Detector
from edgeheads.cli.progress import show_progress
from edgeheads.training.hard_example_mining import HardExampleConfig, mine_hard_examples
from edgeheads.training.recipe import parse_weighted_dataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="+", metavar="SET=PASSES", help="PASSES over each training split, by default 1")
    parser.add_argument("--model", default="nano")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    datasets = {path: 1 if count is None else count for path, count in map(parse_weighted_dataset, arguments.sets)}
    detector = Detector(arguments.model, size=HardExampleConfig.mosaic_size, threads=1)
    with show_progress() as on_progress:
        mosaic_count, image_count = mine_hard_examples(
            datasets, detector, arguments.out, arguments.seed, on_progress=on_progress
        )
    print(f"{mosaic_count} patch mosaics from {image_count} images")


if __name__ == "__main__":
    main()
