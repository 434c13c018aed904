"""Textures of hair, clothes and backgrounds: procedural ones, and crops of labeled photographs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeheads.environment.opencv import cv2
from edgeheads.imaging import read_image
from edgeheads.labels import Sample
from edgeheads.ops.boxes import box_area, intersect_boxes
from edgeheads.synthesis.sampling import sample_fabric_color, sample_log_uniform, sample_smooth_noise
from edgeheads.utils.concurrency import get_default_worker_count, map_ordered

TEXTURE_SIDE = 64
_BACKGROUND_SIDE = 288
_MAX_BACKGROUND_COUNT = 1000  # 250 MB in each worker process
_MIN_HEAD_SIDE = 36  # pixels; a smaller head shows no texture
_MAX_HEADS_PER_IMAGE = 4
# Crop rectangles, in head box sizes from the box's top left corner.
_HAIR_REGION, _CLOTH_REGION = np.array([0.25, 0.07, 0.75, 0.3]), np.array([-0.15, 1.25, 1.15, 2.6])


@dataclass(frozen=True)
class TextureLibrary:
    """`atlas` is (N, TEXTURE_SIDE, TEXTURE_SIDE, 3) uint8: `hair_count` hair textures, then cloth textures."""

    atlas: np.ndarray
    hair_count: int
    backgrounds: Sequence[np.ndarray]

    def sample_cloth_index(self, rng: np.random.Generator) -> int:
        return int(rng.integers(self.hair_count, len(self.atlas)))

    def sample_background(self, rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
        """Return a random crop of a background as a (height, width, 3) float32 image."""
        background = np.rot90(self.backgrounds[int(rng.integers(len(self.backgrounds)))], int(rng.integers(4)))
        side = int(_BACKGROUND_SIDE * rng.uniform(0.4, 1))
        top, left = rng.integers(_BACKGROUND_SIDE - side + 1, size=2)
        return cv2.resize(background[top : top + side, left : left + side].copy(), size).astype(np.float32)


def create_texture_library(samples: Sequence[Sample] = ()) -> TextureLibrary:
    """Return procedural textures, and those that `samples` supply.

    Args:
        samples: Upright photographs. Hair and clothes are cropped relative to their head boxes, and a photograph with
            no label becomes a background.
    """
    rng = np.random.default_rng(0)
    with_heads = [
        sample for sample in samples if len(sample.boxes) and sample.compute_head_sizes().max() >= _MIN_HEAD_SIDE
    ]
    empty = [sample for sample in samples if not len(sample.boxes) and not len(sample.ignored)]
    empty = [empty[index] for index in rng.permutation(len(empty))[:_MAX_BACKGROUND_COUNT]]
    crops = list(map_ordered(_crop_textures, with_heads, get_default_worker_count()))
    hair, cloth = ([texture for textures in crops for texture in textures[kind]] for kind in range(2))
    cloth += [_generate_pattern(rng, TEXTURE_SIDE) for _ in range(max(64, len(cloth) // 4))]
    backgrounds = list(map_ordered(_load_background, empty, get_default_worker_count()))
    backgrounds += [_generate_clutter(rng, _BACKGROUND_SIDE) for _ in range(max(16, len(empty) // 10))]
    return TextureLibrary(np.stack(hair + cloth), len(hair), backgrounds)


def _load_background(sample: Sample) -> np.ndarray:
    return cv2.resize(read_image(sample.path), (_BACKGROUND_SIDE,) * 2, interpolation=cv2.INTER_AREA)


def _crop_textures(sample: Sample) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the hair and the cloth textures of the largest heads."""
    image, labeled_boxes = read_image(sample.path), np.concatenate([sample.boxes, sample.ignored])
    hair: list[np.ndarray] = []
    cloth: list[np.ndarray] = []
    for box in sample.boxes[np.argsort(-box_area(sample.boxes))[:_MAX_HEADS_PER_IMAGE]]:
        origin, size = np.tile(box[:2], 2), np.tile(box[2:] - box[:2], 2)
        for textures, relative_region in ((hair, _HAIR_REGION), (cloth, _CLOTH_REGION)):
            left, top, right, bottom = region = np.rint(origin + size * relative_region).astype(int)
            is_inside = left >= 0 and right <= sample.width and bottom <= sample.height
            # A head inside a cloth texture would be an unlabeled positive.
            contains_head = textures is cloth and box_area(intersect_boxes(labeled_boxes, region)).any()
            if size.min() >= _MIN_HEAD_SIDE and is_inside and not contains_head:
                crop = image[top:bottom, left:right]
                textures.append(cv2.resize(crop, (TEXTURE_SIDE,) * 2, interpolation=cv2.INTER_AREA))
    return hair, cloth


def _generate_pattern(rng: np.random.Generator, side: int) -> np.ndarray:
    """Return stripes, plaid or a print in two colors."""
    mask: np.ndarray
    if rng.random() < 0.5:
        stripes = np.sin(np.arange(side) * sample_log_uniform(rng, 0.2, 1.6)) > rng.uniform(-0.7, 0.7)
        plaid_weight = rng.choice([0, 0.5, 1])
        mask = stripes[:, None] * plaid_weight + stripes * (1 - plaid_weight)
    else:
        mask = sample_smooth_noise(rng, (side, side), int(sample_log_uniform(rng, 3, 30))) > rng.uniform(0, 1.2)
    first, second = sample_fabric_color(rng), sample_fabric_color(rng)
    return (first + mask[..., None] * (second - first)).astype(np.uint8)


def _generate_clutter(rng: np.random.Generator, side: int) -> np.ndarray:
    """Return overlapping rectangles, ellipses and lines, from large to small."""
    image = np.full((side, side, 3), sample_fabric_color(rng), np.uint8)
    for extent in np.geomspace(side, side / 25, rng.integers(5, 60)):
        center, size, angle = rng.uniform(0, side, 2), extent * rng.uniform(0.03, 1, 2), rng.uniform(0, 180)
        rectangle, color = (center.tolist(), size.tolist(), angle), sample_fabric_color(rng).tolist()
        if rng.random() < 0.25:
            cv2.ellipse(image, rectangle, color, int(rng.choice([-1, 2, 4])), cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(image, cv2.boxPoints(rectangle).astype(np.int32), color, cv2.LINE_AA)
    return image
