import pytest

pytest.importorskip("torch")

from tests.training.factories import create_sampler, sample_batch


def sample_image_indices(samples, **options):
    return sample_batch(create_sampler(samples, **options)).layout.image_indices.flatten()


def test_weights_set_sampling_frequency(samples):
    assert (sample_image_indices(samples, weights=(7, 1, 1, 1)) == 0).float().mean() == pytest.approx(0.7, abs=0.1)


def test_refills_of_small_cache_cover_every_image(samples):
    resident = [set(sample_image_indices(samples, capacity=90_000, seed=seed).tolist()) for seed in range(16)]
    assert max(map(len, resident)) < 4 and set().union(*resident) == {0, 1, 2, 3}


def test_small_dataset_keeps_its_weight_when_large_dataset_exceeds_cache(samples):
    indices = sample_image_indices([samples[1]] * 402, weights=[100, 100] + [0.5] * 400, capacity=2_000_000)
    assert (indices < 2).float().mean() == pytest.approx(0.5, abs=0.12)


def test_truncated_image_is_logged_and_never_sampled(samples, caplog):
    samples[1].path.write_bytes(samples[1].path.read_bytes()[:80])
    assert set(sample_image_indices(samples).tolist()) == {0, 2, 3}
    assert "1.png" in caplog.text
