from pathlib import Path

import numpy as np
import pytest

# ruff: noqa: E402
torch = pytest.importorskip("torch")

from edgeheads.training.config import DatasetConfig
from tests.training.factories import DISTILLATION_ONLY, SUPERVISED, create_sampler, sample_batch


@pytest.mark.parametrize("capacity", [None, 90_000])
def test_labels_are_transformed_with_their_pixels(samples, capacity):
    _, images, _, targets = sample_batch(create_sampler(samples, capacity=capacity))
    blue, red = images[:, 0] > 200, images[:, 2] > 200
    ignored = targets.ignored.repeat_interleave(4, 1).repeat_interleave(4, 2)
    is_in_box, fill_fractions = torch.zeros_like(red), []
    for crop_index, box_index in targets.valid.nonzero().tolist():
        left, top, right, bottom = targets.boxes[crop_index, box_index].round().int().tolist()
        is_in_box[crop_index, top:bottom, left:right] = True
        fill_fractions.append(red[crop_index, top:bottom, left:right].float().mean())
    assert len(fill_fractions) > 20 and blue.sum() > 1000
    assert np.median(fill_fractions) == pytest.approx(np.pi / 4, abs=0.12)
    assert (red & ~is_in_box & ~ignored).sum() < 0.02 * red.sum()
    assert (blue & ~ignored).sum() < 0.02 * blue.sum()
    assert ignored.float().mean() < 0.2


def test_rotation_probability_applies_to_each_tile_by_dataset(samples):
    datasets = [DatasetConfig(Path("."), rotation_probability=probability) for probability in (1, 1, 0, 0)]
    layout = sample_batch(create_sampler(samples, datasets=datasets), tilt_probability=0).layout
    assert torch.equal(layout.matrices[..., 0, 1] != 0, layout.image_indices < 2)


def test_distillation_only_labels_produce_no_targets(samples):
    sampler = create_sampler(samples, [1, 1, 1, 1e-12], [DISTILLATION_ONLY] * 3 + [SUPERVISED])
    _, images, _, targets = sample_batch(sampler)
    assert (images[:, 2] > 200).any()
    assert not targets.valid.any() and not targets.ignored.any()
