"""Photometric augmentation: color shifts, exposure, blur, noise, grayscale and block compression."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from edgeheads.training.config import PhotometricConfig
from edgeheads.training.distributions import RandomTensors

DCT_BLOCK_SIZE = 8
LUMA_BLUE, LUMA_GREEN, LUMA_RED = 0.114, 0.587, 0.299  # ITU-R BT.601
MIN_INTENSITY = 1e-4  # keeps the logarithm finite


def apply_photometric_augmentation(images: Tensor, config: PhotometricConfig) -> Tensor:
    """Augment each image independently.

    Args:
        images: (batch, 3, height, width) BGR floats from 0 to 255. Both sides are multiples of 8.
        config: The probabilities and strengths.

    Returns:
        (batch, height, width, 3) uint8 BGR images.
    """
    random = RandomTensors((len(images), 1, 1, 1), images.device)
    channel_random = RandomTensors((len(images), 3, 1, 1), images.device)

    images = images.roll(1, 1).lerp_(images, random.uniform(*config.channel_mix_range))
    images.mul_(channel_random.log_uniform(*config.channel_gain_range) / 255)
    images.clamp_(MIN_INTENSITY, 1).log_().mul_(
        random.log_uniform(*config.gamma_range)
    ).exp_()  # `pow` is slow on a CPU
    gain = random.select_with_probability(
        config.low_light_probability,
        random.log_uniform(*config.low_light_gain_range),
        random.log_uniform(*config.gain_range),
    )
    haze = random.uniform(*config.haze_intensity_range)
    haze_weight = random.select_with_probability(
        config.haze_probability, random.uniform(*config.haze_weight_range), 0.0
    )
    images.lerp_(haze, haze_weight).mul_(255 * gain).clamp_(0, 255)

    apply_with_probability(config.blur_probability, _blur_images, images, random.uniform(*config.blur_strength_range))
    noise_amplitude = random.uniform(*config.noise_amplitude_range) * gain.sqrt()
    apply_with_probability(config.noise_probability, _add_noise, images, noise_amplitude)

    blue, green, red = images.split(1, 1)
    luma = (LUMA_BLUE * blue).add_(green, alpha=LUMA_GREEN).add_(red, alpha=LUMA_RED)
    saturation = random.log_uniform(*config.saturation_range)
    chroma = images.sub_(luma).mul_(random.select_with_probability(config.grayscale_probability, 0.0, saturation))
    apply_with_probability(
        config.compression_probability,
        lambda selected, step: _quantize_blocks(selected, step, config.compression_frequency_slope),
        luma,
        random.uniform(*config.compression_step_range) * gain,
    )
    return torch.stack(chroma.add_(luma).round_().clamp_(0, 255).to(torch.uint8).unbind(1), -1)


def apply_with_probability(
    probability: float, transform: Callable[[Tensor, Tensor], Tensor], images: Tensor, strengths: Tensor
) -> None:
    """Replace each image by `transform(image, strength)` with `probability`, in place.

    Only `ceil(probability * batch)` images are transformed, so the cost is proportional and the shapes are static.
    """
    count = math.ceil(probability * len(images))
    if not count:
        return
    indices = torch.rand(len(images), device=images.device).topk(count).indices
    selected, random = images.index_select(0, indices), RandomTensors((count, 1, 1, 1), images.device)
    transformed = transform(selected, strengths[indices])
    images.index_copy_(
        0, indices, random.select_with_probability(probability * len(images) / count, transformed, selected)
    )


def _blur_images(images: Tensor, strengths: Tensor) -> Tensor:
    for dim in (2, 3):
        neighbor_mean = (images.roll(1, dim) + images.roll(-1, dim)) / 2
        images = images.lerp(neighbor_mean, strengths * (1 + torch.rand_like(strengths)))
    return images


def _add_noise(images: Tensor, amplitudes: Tensor) -> Tensor:
    return images + (2 * torch.rand_like(images) - 1) * amplitudes


def _quantize_blocks(luma: Tensor, steps: Tensor, frequency_slope: float) -> Tensor:
    """Quantize each block's DCT as JPEG and video codecs do, more coarsely at high frequencies."""
    index = torch.arange(DCT_BLOCK_SIZE, device=luma.device)
    basis = torch.cos(math.pi / DCT_BLOCK_SIZE * index[:, None] * (index + 0.5))
    basis = basis / basis.norm(dim=1, keepdim=True)
    basis = (basis[:, None, :, None] * basis[None, :, None, :]).reshape(DCT_BLOCK_SIZE**2, DCT_BLOCK_SIZE**2)
    steps = steps * (1 + frequency_slope * (index[:, None] + index).flatten())
    blocks = torch.pixel_unshuffle(luma, DCT_BLOCK_SIZE).permute(0, 2, 3, 1)
    blocks = ((blocks @ basis.T / steps).round() * steps) @ basis
    return torch.pixel_shuffle(blocks.permute(0, 3, 1, 2), DCT_BLOCK_SIZE)
