"""Mosaic augmentation: a crop is one affinely transformed image, with up to four more over its corners.

Every shape is static and nothing synchronizes with the host, so a whole training step can be one CUDA graph.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from edgeheads.inference.letterbox import PAD_VALUE
from edgeheads.ops.boxes import box_area, intersect_boxes
from edgeheads.training.config import MosaicConfig
from edgeheads.training.distributions import RandomTensors
from edgeheads.training.image_cache import PYRAMID_LEVEL_COUNT, ImageCache
from edgeheads.training.sampler import ImageSampler
from edgeheads.training.targets import MASK_STRIDE, Targets

TILE_COUNT = 5  # the base tile and four corner tiles, from bottom to top


class MosaicLayout(NamedTuple):
    """The tiles of a batch of crops. A point maps as `crop_point = matrix @ image_point + translation`.

    Attributes:
        image_indices: (batch, tiles) indices into the image cache.
        windows: (batch, tiles, 4) xyxy bounds, in crop pixels. An unused tile has no area.
        matrices: (batch, tiles, 2, 2) linear maps.
        translations: (batch, tiles, 2), in crop pixels.
        scales: (batch, tiles) crop pixels per image pixel.
    """

    image_indices: Tensor
    windows: Tensor
    matrices: Tensor
    translations: Tensor
    scales: Tensor


def sample_layout(sampler: ImageSampler, batch_size: int, crop_size: int, config: MosaicConfig) -> MosaicLayout:
    """Sample the image, transform and window of each tile in `batch_size` crops of side `crop_size`."""
    cache = sampler.cache
    random = RandomTensors((batch_size, TILE_COUNT), cache.device)
    tile_indices = torch.arange(TILE_COUNT, device=cache.device)
    is_base = tile_indices == 0
    image_indices, focus_boxes, has_focus = sampler.sample_images(random)
    image_sizes = cache.image_sizes[image_indices]

    scales = _sample_scales(random, focus_boxes, has_focus, crop_size, config)
    scales = torch.where(is_base, torch.maximum(scales, crop_size / image_sizes.amax(-1)), scales)
    angles = random.select_with_probability(
        cache.rotation_probabilities[image_indices],
        random.uniform(-math.pi, math.pi),
        random.select_with_probability(
            config.tilt_probability, random.uniform(-config.max_tilt_radians, config.max_tilt_radians), 0.0
        ),
    )
    stretch = random.log_uniform(*config.stretch_range)
    scale_x = scales * stretch * random.select_with_probability(config.flip_probability, -1.0, 1.0)
    scale_y = scales / stretch
    cos, sin = angles.cos(), angles.sin()
    matrices = torch.stack([cos * scale_x, -sin * scale_y, sin * scale_x, cos * scale_y], -1).unflatten(-1, (2, 2))

    scaled_sizes = image_sizes * torch.stack([scale_x.abs(), scale_y], -1)
    is_used = (random.uniform() < config.tile_probability) & (random.uniform()[:, :1] < config.mosaic_probability)
    sides = torch.minimum(random.uniform(*config.tile_side_range, (2,)) * crop_size, scaled_sizes) * is_used[..., None]
    sides = torch.where(is_base[:, None], crop_size, sides // MASK_STRIDE * MASK_STRIDE)
    origins = torch.stack([tile_indices % 2, tile_indices // 2 % 2], -1) * (crop_size - sides)

    # The base tile may extend slightly beyond its image, as the detector's letterbox padding does.
    half_extents = sides / scaled_sizes * image_sizes / 2
    focus_centers = (
        focus_boxes[..., :2] + random.uniform(-config.focus_jitter, config.focus_jitter, (2,)) * half_extents
    )
    is_focused = has_focus & (random.uniform() < config.focus_probability)
    centers = torch.where(is_focused[..., None], focus_centers, random.uniform(0, 1, (2,)) * image_sizes)
    max_offsets = (image_sizes / 2 - half_extents).abs() + config.max_padding_fraction * half_extents * is_base[:, None]
    centers = image_sizes / 2 + (centers - image_sizes / 2).clamp(-max_offsets, max_offsets)
    translations = origins + sides / 2 - _transform_points(matrices, centers)
    return MosaicLayout(image_indices, torch.cat([origins, origins + sides], -1), matrices, translations, scales)


def select_pyramid_levels(cache: ImageCache, layout: MosaicLayout, config: MosaicConfig) -> tuple[Tensor, Tensor]:
    """Choose the pyramid level that each tile reads.

    Returns:
        The (batch, tiles, 6) affine maps from crop pixels to level pixels, as a row-major matrix and a translation;
        and the (batch, tiles, 3) width, height and cache offset of each level.
    """
    image_indices = layout.image_indices
    downscale = cache.level_shapes[image_indices, 0, 0] / cache.image_sizes[image_indices, 0] / layout.scales
    # Rounding down by a random amount retains some of the aliasing that the detector's own resize has.
    levels = downscale.log2() + config.pyramid_level_bias - torch.rand_like(downscale)
    levels = levels.long().clamp(0, PYRAMID_LEVEL_COUNT - 1)
    shapes = cache.level_shapes[image_indices, levels]
    inverses = _invert_matrices(layout.matrices) * (shapes / cache.image_sizes[image_indices])[..., None]
    affine_maps = torch.cat([inverses.flatten(-2), -_transform_points(inverses, layout.translations)], -1)
    return affine_maps, torch.cat([shapes, cache.level_offsets[image_indices, levels][..., None]], -1)


def render_mosaics(pixels: Tensor, windows: Tensor, affine_maps: Tensor, levels: Tensor, crop_size: int) -> Tensor:
    """Render crops by bilinear interpolation.

    Args:
        pixels: `ImageCache.pixels`.
        windows: `MosaicLayout.windows`.
        affine_maps: The first result of `select_pyramid_levels`.
        levels: Its second result.
        crop_size: The side of a crop, in pixels.

    Returns:
        (batch, 3, crop_size, crop_size) BGR floats from 0 to 255.
    """
    x = torch.arange(crop_size, device=pixels.device) + 0.5
    y = x.view(-1, MASK_STRIDE, 1)  # in bands of MASK_STRIDE rows, within which a column shows one tile
    top_tiles = _find_top_tiles(windows, x, y.mean((1, 2))).flatten(1)

    def gather_columns(table: Tensor) -> list[Tensor]:
        """Look up each column of the (batch, tiles, columns) `table` at the top tile of every band and x."""
        return [column.gather(1, top_tiles).view(-1, len(y), 1, crop_size) for column in table.unbind(-1)]

    def split_coordinates(coordinates: Tensor, length: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the out-of-bounds mask, the integer part and the fractional part."""
        clamped = coordinates.clamp(min=0).clamp_(max=length - 1)
        integer_part = clamped.floor().clamp_(max=length - 2)
        return coordinates.sub_(clamped).abs_() > 0.5, integer_part.int(), clamped.sub_(integer_part)

    def gather_pixels(source: Tensor, indices: Tensor) -> Tensor:
        bgra = source.index_select(0, indices.flatten()).view(torch.uint8).view(-1, crop_size, crop_size, 4)
        return bgra.permute(0, 3, 1, 2)[:, :3].contiguous().float()

    m00, m01, m10, m11, offset_x, offset_y = gather_columns(affine_maps)
    width, height, level_offset = gather_columns(levels)
    outside_x, column, weight_x = split_coordinates(torch.addcmul(m00 * x + offset_x - 0.5, m01, y), width.float())
    outside_y, row, weight_y = split_coordinates(torch.addcmul(m10 * x + offset_y - 0.5, m11, y), height.float())
    top_left = level_offset + column.addcmul_(row, width.int())
    weight_x, weight_y, is_outside = (
        tensor.view(-1, 1, crop_size, crop_size) for tensor in (weight_x, weight_y, outside_x | outside_y)
    )
    upper, lower = (
        gather_pixels(pixels, indices).lerp_(gather_pixels(pixels[1:], indices), weight_x)
        for indices in (top_left, top_left + width)
    )
    return upper.lerp_(lower, weight_y).masked_fill_(is_outside, PAD_VALUE)


def compute_tile_map(layout: MosaicLayout, crop_size: int) -> Tensor:
    """Return the (batch, crop_size / MASK_STRIDE, crop_size / MASK_STRIDE) index of the visible tile."""
    cell_centers = _compute_cell_centers(crop_size // MASK_STRIDE, layout.windows.device)
    return _find_top_tiles(layout.windows, cell_centers, cell_centers)


def build_targets(cache: ImageCache, layout: MosaicLayout, tile_map: Tensor, config: MosaicConfig) -> Targets:
    """Transform the labels into the crops. A head that `config` excludes from the targets becomes an ignored region.

    Args:
        cache: The image cache that `layout` indexes.
        layout: The tiles.
        tile_map: The result of `compute_tile_map`.
        config: The limits on a head's visibility and size, and on the head count.
    """
    slots = torch.arange(cache.max_label_count, device=cache.device)
    labels = cache.labels[cache.label_offsets[layout.image_indices][..., None] + slots]
    exists = slots < cache.label_counts[layout.image_indices][..., None]
    matrices = layout.matrices[:, :, None]
    centers = _transform_points(matrices, labels[..., :2]) + layout.translations[:, :, None]
    sizes = _transform_points(matrices.square(), labels[..., 2:4].square()).sqrt()  # a head rotates as an ellipse
    boxes = torch.cat([centers - sizes / 2, centers + sizes / 2], -1)
    boxes = intersect_boxes(boxes, layout.windows[:, :, None], torch)

    is_above = torch.ones(TILE_COUNT, TILE_COUNT, device=cache.device).triu(1)[:, None]
    overlap_areas = box_area(intersect_boxes(boxes[:, :, :, None], layout.windows[:, None, None], torch))
    areas, unclipped_areas = box_area(boxes), sizes.prod(-1)
    visible_fractions = (areas - (overlap_areas * is_above).sum(-1)) / unclipped_areas.clamp(min=1e-6)
    is_eligible = exists & (labels[..., 4] > 0) & (visible_fractions >= config.min_visible_fraction)
    is_eligible &= unclipped_areas >= config.min_head_size**2
    target_count = min(config.max_head_count, TILE_COUNT * cache.max_label_count)
    valid, target_indices = is_eligible.flatten(1).float().topk(target_count, sorted=False)
    is_target = torch.zeros_like(areas).flatten(1).scatter(1, target_indices, valid).view_as(areas) > 0

    columns, rows = _compute_coverage(boxes, _compute_cell_centers(tile_map.shape[-1], cache.device), MASK_STRIDE / 2)
    is_ignored = (exists & ~is_target & (areas > 0))[..., None]
    tile_masks = (rows & is_ignored).float().transpose(-1, -2) @ columns.float()
    ignored = tile_masks.gather(1, tile_map[:, None])[:, 0] > 0
    return Targets(boxes.flatten(1, 2).gather(1, target_indices[..., None].expand(-1, -1, 4)), valid > 0, ignored)


def map_boxes_to_images(layout: MosaicLayout, boxes: Tensor) -> Tensor:
    """Convert (batch, tiles, 4) xyxy boxes in crop pixels to a center and size in each tile's image coordinates."""
    top_left, bottom_right = boxes.split(2, -1)
    centers = _transform_points(_invert_matrices(layout.matrices), (top_left + bottom_right) / 2 - layout.translations)
    return torch.cat([centers, (bottom_right - top_left) / layout.scales[..., None]], -1)


def _sample_scales(
    random: RandomTensors, focus_boxes: Tensor, has_focus: Tensor, crop_size: int, config: MosaicConfig
) -> Tensor:
    """Keep about the scale of inference, or bring the focus box to a sampled size.

    Rescaling lets portraits provide small heads, and crowds large ones.
    """
    min_fraction, max_fraction = config.large_head_size_range
    head_sizes = random.select_with_probability(
        config.large_head_probability,
        random.log_uniform(min_fraction * crop_size, max_fraction * crop_size),
        random.log_uniform(*config.head_size_range),
    )
    rescaled = (head_sizes / focus_boxes[..., 2:].amax(-1).clamp(min=1)).clamp(*config.rescale_limits)
    default_scales = random.log_uniform(*config.scale_range)
    rescaled = torch.where(has_focus, rescaled, random.log_uniform(*config.empty_scale_range))
    return random.select_with_probability(config.rescale_probability, rescaled, default_scales)


def _compute_cell_centers(cell_count: int, device: torch.device) -> Tensor:
    return (torch.arange(cell_count, device=device) + 0.5) * MASK_STRIDE


def _invert_matrices(matrices: Tensor) -> Tensor:
    """Invert 2x2 matrices in closed form, because `torch.linalg.inv` synchronizes with the host."""
    a, b, c, d = matrices.flatten(-2).unbind(-1)
    return (torch.stack([d, -b, -c, a], -1) / (a * d - b * c)[..., None]).unflatten(-1, (2, 2))


def _transform_points(matrices: Tensor, points: Tensor) -> Tensor:
    return (matrices * points[..., None, :]).sum(-1)


def _compute_coverage(boxes: Tensor, coordinates: Tensor, margin: float = 0.0) -> tuple[Tensor, Tensor]:
    """Return masks of the `coordinates` that each box covers, along x and along y."""
    is_covered = (coordinates >= boxes[..., :2, None] - margin) & (coordinates < boxes[..., 2:, None] + margin)
    return is_covered[..., 0, :], is_covered[..., 1, :]


def _find_top_tiles(windows: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Return the (batch, len(y), len(x)) index of the topmost window at each point."""
    columns, rows = _compute_coverage(windows, x)[0], _compute_coverage(windows, y)[1]
    tile_indices = torch.arange(TILE_COUNT, device=windows.device, dtype=torch.uint8)[:, None, None]
    return ((rows[..., None] & columns[..., None, :]) * tile_indices).amax(1).long()
