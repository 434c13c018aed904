import cv2
import numpy as np
import pytest

# ruff: noqa: E402
torch = pytest.importorskip("torch")

from edgeheads.labels import Sample
from edgeheads.training.augmentation import mosaic
from edgeheads.training.config import HardNegativeConfig, MosaicConfig
from edgeheads.training.distributions import RandomTensors
from edgeheads.training.hard_negative_mining import HardNegativeMiner
from tests.training.factories import CPU, DISTILLATION_ONLY, SUPERVISED, create_prior_grid, create_sampler, sample_batch


@pytest.fixture
def mixed_samples(samples, tmp_path):
    """Images 0 and 1 have no labels, and image 0 shows a green disk. Image 2 has only an ignored region."""
    no_boxes, image = np.zeros((0, 4), np.float32), np.zeros((160, 120, 3), np.uint8)
    cv2.imwrite(str(tmp_path / "black.png"), image)
    cv2.imwrite(str(tmp_path / "green.png"), cv2.circle(image, (30, 110), 5, (0, 255, 0), -1))
    empty = [Sample(tmp_path / name, 120, 160, no_boxes, no_boxes) for name in ("green.png", "black.png")]
    return [*empty, Sample(samples[0].path, 200, 150, no_boxes, samples[0].ignored), samples[1]]


def mine_green_pixels(sampler, step_count):
    """Run the miner with a fake network that detects green pixels. Return the resulting sampling probabilities."""
    miner, grid = HardNegativeMiner(sampler, 4, HardNegativeConfig()), create_prior_grid()
    predictions = grid.decode_output(torch.zeros(16, len(grid.priors), 5))
    for _ in range(step_count):
        layout, images, tile_map, _ = sample_batch(sampler, 16)
        logits = (grid.gather_at_priors(images[:, 1, 2::4, 2::4] > 200) * 0.9).logit()
        miner.update_hard_negatives(layout, grid.gather_at_priors(tile_map), predictions._replace(logits=logits))
    return sampler.cumulative_probabilities.diff(prepend=torch.zeros(1)).tolist()


def test_image_with_false_positive_is_sampled_more_and_cropped_around_it(mixed_samples):
    sampler = create_sampler(mixed_samples)
    labels = sampler.cache.labels.clone()
    probabilities = mine_green_pixels(sampler, 60)
    assert probabilities[0] > 10 * probabilities[1]
    assert probabilities[2:] == pytest.approx([0.25, 0.25])
    image_indices, focus_boxes, has_focus = sampler.sample_images(RandomTensors((64,), CPU))
    assert has_focus[image_indices == 0].all()
    assert focus_boxes[image_indices == 0][0, :2].tolist() == pytest.approx([30, 110], abs=8)
    assert torch.equal(sampler.cache.labels, labels)
    layout, _, tile_map, _ = sample_batch(sampler, 16)
    layout = layout._replace(image_indices=torch.zeros_like(layout.image_indices))
    targets = mosaic.build_targets(sampler.cache, layout, tile_map, MosaicConfig())
    assert not targets.valid.any() and not targets.ignored.any()


def test_distillation_only_image_is_not_empty(mixed_samples):
    sampler = create_sampler(mixed_samples, datasets=[DISTILLATION_ONLY] + [SUPERVISED] * 3)
    assert HardNegativeMiner(sampler, 4, HardNegativeConfig()).negative_weights.tolist() == [1, 4, 1, 1]
    assert mine_green_pixels(sampler, 5) == pytest.approx([0.25] * 4)


def test_distribution_stays_valid_when_no_empty_image_is_resident(mixed_samples):
    mixed_samples[0].path.write_bytes(b"")
    mixed_samples[1].path.write_bytes(b"")
    assert mine_green_pixels(create_sampler(mixed_samples), 1) == pytest.approx([0, 0, 0.5, 0.5])
