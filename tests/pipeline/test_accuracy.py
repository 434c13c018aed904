"""Regression tests of the bundled models on synthetic views of unused seeds. Bounds are just below the results."""

from pathlib import Path

import numpy as np
import pytest

from edgeheads import Detector, LineCounter
from edgeheads.evaluation import score
from edgeheads.evaluation.crossings import CrossingScore, LineCrossing, score_crossings
from edgeheads.labels import Sample
from edgeheads.synthesis.clips import DOOR_LINE, derive_door_crossings, synthesize_clip
from edgeheads.synthesis.images import IMAGE_SIZE, synthesize_image
from edgeheads.synthesis.textures import create_texture_library

TEXTURES = create_texture_library()
FPS = 8


@pytest.mark.parametrize(("model", "min_ap50"), [("nano", 0.6), ("small", 0.19)])
def test_average_precision_on_overhead_images(model, min_ap50):
    labeled = [synthesize_image(np.random.default_rng([99, index]), TEXTURES) for index in range(40)]
    samples = [Sample(Path(), *IMAGE_SIZE, boxes, ignored) for _, boxes, ignored in labeled]
    detector = Detector(model, size=640)
    assert score(samples, detector([image for image, _, _ in labeled], conf=0.01), detector.conf).ap50 >= min_ap50


def test_default_stream_counts_synthetic_doors():
    detector, total = Detector(), CrossingScore()
    for index, scenario in enumerate(("crowd", "turning", "lighting")):
        frames = list(synthesize_clip(np.random.default_rng([99, index]), TEXTURES, scenario, 15, FPS))
        counter, counted = LineCounter(*DOOR_LINE), []
        for frame in detector.stream([frame.image for frame in frames], fps=FPS):
            counted += [LineCrossing(time, "door", direction) for _, direction, time in counter.update(frame)]
        total += score_crossings(counted, derive_door_crossings(frames))
    # F1 is 0.86 with the latest libraries, and 0.81 with the oldest supported ones.
    assert total.true_count >= 20 and total.f1 >= 0.78 and total.recall >= 0.9, total
