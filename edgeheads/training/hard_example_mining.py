"""Offline hard example mining: patches around a model's errors, tiled into a new labeled dataset.

A patch mosaic contains up to 49 errors where a photograph contains about one, so a crop of it is more informative.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageArray, read_image
from edgeheads.imaging.encoding import encode_jpeg
from edgeheads.inference.letterbox import PAD_VALUE
from edgeheads.labels import Sample, load_labels
from edgeheads.labels.writers import write_coco
from edgeheads.ops.boxes import box_area, box_iou, intersect_boxes
from edgeheads.pipeline.detector import Detector
from edgeheads.utils.filesystem import check_output_path, staging_directory
from edgeheads.utils.progress import ProgressCallback, report_progress

JPEG_QUALITY = 96
MIN_LINEAR_SCALE = 0.6  # bilinear interpolation aliases at a smaller scale


@dataclass(frozen=True)
class HardExampleConfig:
    """Which errors are mined, and how they are cropped. Sizes are in pixels, at a long side of `mosaic_size`.

    Attributes:
        mosaic_size: The side of a patch mosaic, and the `size` at which the detector should run.
        false_positive_conf_ratio: A false positive scores at least this multiple of the model's `conf`.
        true_positive_conf_ratio: A head is a false negative unless it scores at least this multiple. The two ratios
            make marginal cases count as errors.
        max_label_overlap: A false positive overlaps every label by less than this fraction of its own area.
        match_iou: A detection matches a head above this IoU.
        min_head_size: A false negative has at least this long side.
        max_false_positives: The limit for an image with labels, where a false positive is often an unlabeled head.
        max_empty_false_positives: The limit for an image without labels.
        max_false_negatives: The limit for any image.
        empty_crop_range: The side of the crop of an image without labels, as a fraction that is then capped at 1.
        quarter_turn_probabilities: The probability of rotating that crop by 0, 90, 180 and 270 degrees.
        max_error_size: A larger error is scaled down to this size.
        large_error_size: An error of at least this size is scaled to `reduced_error_size` with `reduce_probability`,
            which fits more patches in a mosaic.
        grid_sizes: Pairs of an exclusive limit on the error size, and the patches along a side of its mosaic.
        center_jitter: The maximum offset of an error from the center of its patch, as a fraction of the side.
        min_visible_fraction: A head with less of its area in the patch becomes an ignored region.
        min_ignored_area: An ignored region of at most this area is dropped.
    """

    mosaic_size: int = 640
    false_positive_conf_ratio: float = 0.8
    true_positive_conf_ratio: float = 1.2
    max_label_overlap: float = 0.12
    match_iou: float = 0.5
    min_head_size: float = 10
    max_false_positives: int = 2
    max_empty_false_positives: int = 6
    max_false_negatives: int = 3
    empty_crop_range: tuple[float, float] = (0.5, 1.5)
    quarter_turn_probabilities: tuple[float, float, float, float] = (0.61, 0.13, 0.13, 0.13)
    max_error_size: float = 160
    large_error_size: float = 50
    reduced_error_size: float = 46
    reduce_probability: float = 0.4
    grid_sizes: tuple[tuple[float, int], ...] = ((26, 7), (50, 5), (100, 3), (math.inf, 2))
    center_jitter: float = 0.13
    min_visible_fraction: float = 0.55
    min_ignored_area: float = 4


DEFAULT_CONFIG = HardExampleConfig()


class LabeledImage(NamedTuple):
    """A BGR image with its (N, 4) xyxy heads and ignored regions, in pixels."""

    image: ImageArray
    boxes: NDArray
    ignored: NDArray


def mine_hard_examples(
    datasets: Mapping[Path, float],
    detector: Detector,
    output_directory: Path,
    seed: int = 0,
    config: HardExampleConfig = DEFAULT_CONFIG,
    on_progress: ProgressCallback | None = None,
) -> tuple[int, int]:
    """Write a COCO dataset of patch mosaics, from the errors of `detector` on the `train` splits.

    Args:
        datasets: The mean number of passes over each dataset, by path.
        detector: The model whose errors are mined.
        output_directory: A new or empty directory.
        seed: Seeds the order of the images and the crops.
        config: Which errors are mined, and how they are cropped.
        on_progress: Receives the number of processed images.

    Returns:
        The number of mosaics written, and the number of images processed.

    Raises:
        InputError: `output_directory` is in use, or a dataset cannot be read.
    """
    check_output_path(output_directory, is_directory=True)
    generator = np.random.default_rng(seed)
    samples = []
    for path, pass_count in datasets.items():
        split = load_labels(path, "train", on_progress=on_progress)
        indices = np.resize(generator.permutation(len(split)), round(pass_count * len(split)))
        samples += [split[index] for index in indices]
    order = report_progress(generator.permutation(len(samples)), len(samples), "Mining", on_progress)
    sources = (_load_augmented_image(samples[index], generator, config) for index in order)
    patches = (
        crop_patch(source, box, generator, config)
        for source in sources
        for box in find_errors(detector, source, generator, config)
    )
    mosaic_samples = []
    with staging_directory(output_directory) as staging:
        (staging / "images").mkdir()
        for index, mosaic in enumerate(_tile_patches(patches, config.mosaic_size)):
            path = staging / "images" / f"{index}.jpg"
            path.write_bytes(encode_jpeg(mosaic.image, JPEG_QUALITY))
            mosaic_samples.append(Sample(path, config.mosaic_size, config.mosaic_size, mosaic.boxes, mosaic.ignored))
        write_coco(staging / "train.json", mosaic_samples, on_progress=on_progress)
    return len(mosaic_samples), len(samples)


def find_errors(
    detector: Detector, source: LabeledImage, generator: np.random.Generator, config: HardExampleConfig = DEFAULT_CONFIG
) -> NDArray:
    """Return the (N, 4) xyxy boxes of the highest-scoring false positives, then of randomly chosen false negatives."""
    detections = detector(source.image, conf=config.false_positive_conf_ratio * detector.conf)
    labels = np.concatenate([source.boxes, source.ignored])
    overlap_areas = box_area(intersect_boxes(detections.xyxy[:, None], labels)).max(1, initial=0)
    false_positives = detections.xyxy[overlap_areas < config.max_label_overlap * box_area(detections.xyxy)]
    max_false_positives = config.max_false_positives if len(labels) else config.max_empty_false_positives

    confident_boxes = detections.xyxy[detections.scores >= config.true_positive_conf_ratio * detector.conf]
    is_matched = (box_iou(source.boxes[:, None], confident_boxes) > config.match_iou).any(1)
    min_side = max(source.image.shape) * config.min_head_size / config.mosaic_size
    is_large_enough = (source.boxes[:, 2:] - source.boxes[:, :2]).max(1) >= min_side
    false_negatives = generator.permutation(source.boxes[is_large_enough & ~is_matched])
    return np.concatenate([false_positives[:max_false_positives], false_negatives[: config.max_false_negatives]])


def crop_patch(
    source: LabeledImage, box: NDArray, generator: np.random.Generator, config: HardExampleConfig = DEFAULT_CONFIG
) -> LabeledImage:
    """Return a square patch around the xyxy `box`. A head that is mostly outside it becomes an ignored region."""
    height, width = source.image.shape[:2]
    box_side = (box[2:] - box[:2]).max()
    error_size = min(box_side * config.mosaic_size / max(height, width), config.max_error_size)
    if error_size >= config.large_error_size and generator.random() < config.reduce_probability:
        error_size = config.reduced_error_size
    patch_side = next(config.mosaic_size // count for limit, count in config.grid_sizes if error_size < limit)
    crop_side = min(round(patch_side * box_side / error_size), height, width)
    jitter = generator.uniform(-config.center_jitter, config.center_jitter, 2) * crop_side
    origin = (box[:2] + box[2:] - crop_side) / 2 + jitter
    left, top = origin.clip(0, (width - crop_side, height - crop_side)).astype(int)
    scale = patch_side / crop_side
    crop = source.image[top : top + crop_side, left : left + crop_side]
    interpolation = cv2.INTER_LINEAR if scale > MIN_LINEAR_SCALE else cv2.INTER_AREA
    patch = cv2.resize(crop, (patch_side, patch_side), interpolation=interpolation).astype(np.uint8, copy=False)

    labels = (np.concatenate([source.boxes, source.ignored]) - (left, top, left, top)) * scale
    clipped = labels.clip(0, patch_side)
    is_head = np.arange(len(labels)) < len(source.boxes)
    is_head &= box_area(clipped) >= config.min_visible_fraction * box_area(labels)
    return LabeledImage(patch, clipped[is_head], clipped[~is_head & (box_area(clipped) > config.min_ignored_area)])


def _load_augmented_image(sample: Sample, generator: np.random.Generator, config: HardExampleConfig) -> LabeledImage:
    """Crop, rotate and flip an image that has no labels, so that each pass over it produces new errors."""
    image = read_image(sample.path)
    if not len(sample.boxes) + len(sample.ignored):
        shape = np.array(image.shape[:2])
        crop_shape = (shape * min(1, generator.uniform(*config.empty_crop_range))).astype(int)
        top, left = generator.integers(shape - crop_shape + 1)
        image = image[top:, left:][: crop_shape[0], : crop_shape[1]]
        image = np.rot90(image, generator.choice(4, p=config.quarter_turn_probabilities))
        image = np.ascontiguousarray(image[:, :: generator.choice((1, -1))])
    return LabeledImage(image, sample.boxes, sample.ignored)


def _tile_patches(patches: Iterable[LabeledImage], mosaic_size: int) -> Iterator[LabeledImage]:
    """Yield a mosaic whenever enough patches of one size have arrived. The remainder is dropped."""
    pending = defaultdict(list)
    for patch in patches:
        side = len(patch.image)
        pending[side].append(patch)
        column_count = mosaic_size // side
        if len(pending[side]) == column_count**2:
            image, boxes, ignored = np.full((mosaic_size, mosaic_size, 3), PAD_VALUE, np.uint8), [], []
            for index, tile in enumerate(pending.pop(side)):
                top, left = index // column_count * side, index % column_count * side
                image[top : top + side, left : left + side] = tile.image
                boxes.append(tile.boxes + np.tile((left, top), 2))
                ignored.append(tile.ignored + np.tile((left, top), 2))
            yield LabeledImage(image, np.concatenate(boxes), np.concatenate(ignored))
