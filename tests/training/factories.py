"""Small samplers, batches and prior grids on the CPU."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from edgeheads.model.architecture import ARCHITECTURES
from edgeheads.model.manifest import Manifest
from edgeheads.training.augmentation import mosaic
from edgeheads.training.config import DatasetConfig, MosaicConfig
from edgeheads.training.image_cache import ImageCache
from edgeheads.training.prior_grid import PriorGrid
from edgeheads.training.sampler import ImageSampler
from edgeheads.training.targets import Targets

CPU = torch.device("cpu")
CROP_SIZE = 128
SUPERVISED = DatasetConfig(Path("supervised"))
DISTILLATION_ONLY = DatasetConfig(Path("unlabeled"), label_weight=0)


class Batch(NamedTuple):
    layout: mosaic.MosaicLayout
    images: torch.Tensor
    tile_map: torch.Tensor
    targets: Targets


def create_sampler(samples, weights=None, datasets=None, capacity=None, seed=0, device=CPU):
    torch.manual_seed(seed)
    cache = ImageCache(samples, datasets or [SUPERVISED] * len(samples), 160, device, capacity=capacity)
    sampler = ImageSampler(cache, np.float64(weights or [1] * len(samples)))
    sampler.refill_cache(np.random.default_rng(seed))
    return sampler


def sample_batch(sampler, batch_size=48, **mosaic_settings):
    config, cache = MosaicConfig(**mosaic_settings), sampler.cache
    layout = mosaic.sample_layout(sampler, batch_size, CROP_SIZE, config)
    affine_maps, levels = mosaic.select_pyramid_levels(cache, layout, config)
    images = mosaic.render_mosaics(cache.pixels, layout.windows, affine_maps, levels, CROP_SIZE)
    tile_map = mosaic.compute_tile_map(layout, CROP_SIZE)
    return Batch(layout, images, tile_map, mosaic.build_targets(cache, layout, tile_map, config))


def create_prior_grid(architecture_name="nano", anchor_range=(10, 10)):
    architecture = ARCHITECTURES[architecture_name]
    anchors = tuple((float(side), float(side)) for side in np.geomspace(*anchor_range, architecture.anchor_count))
    return PriorGrid(Manifest(architecture, anchors), CROP_SIZE, CPU)
