"""Random images with structure at two scales."""

import numpy as np
from scipy import ndimage


def make_texture(height, width, seed=0):
    noise = np.random.default_rng(seed).normal(size=(height + 8, width + 8))
    smooth = ndimage.gaussian_filter(noise, 1.5) + 2 * ndimage.gaussian_filter(noise, 5)
    return (128 + 40 * smooth / smooth.std()).clip(0, 255)[4:-4, 4:-4]
