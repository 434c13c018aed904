import pytest

# ruff: noqa: E402
torch = pytest.importorskip("torch")

from edgeheads.training.augmentation.photometric import apply_photometric_augmentation, apply_with_probability
from edgeheads.training.config import PhotometricConfig


def test_augmentation_preserves_geometry_and_makes_some_images_grayscale():
    torch.manual_seed(0)
    images = torch.full((64, 3, 32, 32), 40.0)
    images[:, 2, 8:24, 8:24] = 250
    output = apply_photometric_augmentation(images, PhotometricConfig()).float()
    assert output.shape == (64, 32, 32, 3)
    assert (output[:, 10:22, 10:22, 2].mean((1, 2)) > output[:, :6, :6, 2].mean((1, 2))).all()
    assert 0 < (output.std(-1).amax((1, 2)) == 0).sum() < 32


@pytest.mark.parametrize(("batch_size", "probability"), [(1, 0.3), (3, 0.3), (16, 0.3), (3, 0), (3, 1)])
def test_transform_probability_is_independent_of_batch_size(batch_size, probability):
    torch.manual_seed(0)
    images = torch.zeros(batch_size, 1, 1, 1)
    for _ in range(1000):
        apply_with_probability(probability, torch.add, images, torch.ones_like(images))
    assert (images / 1000 - probability).abs().max() < 0.05
