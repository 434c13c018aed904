"""Conversion of records to samples: boxes in pixels of the actual, upright image, clipped and deduplicated."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import ExifTags, Image

from edgeheads.imaging.decoding import TRANSPOSING_ORIENTATIONS
from edgeheads.labels.annotations import Box, Record, Sample
from edgeheads.labels.parsing import LoadWarnings, compute_bounding_box

ImageSize = tuple[int, int]  # width, height

_MIN_BOX_SIDE = 0.01  # pixels; a smaller side can round to zero in float32


def detect_downscaling(sized_records: Sequence[tuple[Record, ImageSize]]) -> bool:
    """Return whether a dataset's images were downscaled after labeling, as opposed to having wrong declared sizes.

    That is the case if all boxes fit their declared sizes, and at least one lies entirely outside its actual image.
    """
    candidates = [(record, size) for record, size in sized_records if _is_smaller_with_same_aspect(record, size)]
    return all(_fits_declared_size(record) for record, _ in candidates) and any(
        annotation.box[0] >= width or annotation.box[1] >= height
        for record, (width, height) in candidates
        for annotation in record.annotations
    )


def normalize_record(
    record: Record, image_size: ImageSize, head_classes: list[str], is_downscaled: bool, warnings: LoadWarnings
) -> Sample:
    """Convert a record to a sample.

    Args:
        record: The labels as parsed.
        image_size: The actual width and height, after EXIF rotation.
        head_classes: The classes to keep, most frequent first.
        is_downscaled: The result of `detect_downscaling` for the dataset.
        warnings: Receives each skipped box and each size correction.
    """
    width, height = image_size
    pixel_boxes = _convert_to_upright_pixels(record, image_size, is_downscaled, warnings)
    heads: dict[Box, None] = {}  # dictionaries serve as ordered sets
    ignore_regions: dict[Box, None] = {}
    for annotation, (left, top, right, bottom) in zip(record.annotations, pixel_boxes, strict=True):
        if right < left or bottom < top:  # some tools store the corners in the order in which they were drawn
            warnings.add("boxes with swapped corners, read with the corners reordered", record.image_path)
            left, top, right, bottom = compute_bounding_box([(left, top), (right, bottom)])
        clipped = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
        destination = ignore_regions if annotation.is_ignored else heads
        if annotation.class_name not in head_classes:
            warnings.add(f"boxes skipped for being of the class {annotation.class_name!r}", record.image_path)
        elif right <= left or bottom <= top:
            warnings.add("boxes skipped for having no area", record.image_path)
        elif clipped[2] - clipped[0] < _MIN_BOX_SIDE or clipped[3] - clipped[1] < _MIN_BOX_SIDE:
            warnings.add("boxes skipped for lying outside the image", record.image_path)
        elif clipped in destination:
            warnings.add("boxes skipped as duplicates", record.image_path)
        else:
            destination[clipped] = None
    boxes, ignored = (np.array(list(group), np.float32).reshape(-1, 4) for group in (heads, ignore_regions))
    category_id = record.coco_category_ids.get(head_classes[0], 1) if head_classes else 1
    coco_ids = None if record.coco_image_id is None else (record.coco_image_id, category_id)
    return Sample(record.image_path, width, height, boxes, ignored, coco_ids)


def _convert_to_upright_pixels(
    record: Record, image_size: ImageSize, is_downscaled: bool, warnings: LoadWarnings
) -> list[Box]:
    boxes, declared_size = [annotation.box for annotation in record.annotations], record.declared_size
    if record.is_normalized:
        return _scale_boxes(boxes, *image_size)
    if declared_size == image_size or min(declared_size) <= 0:
        return boxes
    if is_downscaled and _is_smaller_with_same_aspect(record, image_size):
        warnings.add("images downscaled after labeling, with boxes scaled to match", record.image_path)
        return _scale_boxes(boxes, image_size[0] / declared_size[0], image_size[1] / declared_size[1])
    if declared_size == image_size[::-1] and _fits_declared_size(record):
        with Image.open(record.image_path) as image:
            orientation = image.getexif().get(ExifTags.Base.Orientation)
        if orientation in TRANSPOSING_ORIENTATIONS:
            warnings.add("images labeled before their EXIF rotation, with boxes rotated to match", record.image_path)
            return [_apply_orientation(box, image_size, orientation) for box in boxes]
    warnings.add("images whose labels declare another size, read at their actual size", record.image_path)
    return boxes


def _scale_boxes(boxes: list[Box], x_scale: float, y_scale: float) -> list[Box]:
    return [(left * x_scale, top * y_scale, right * x_scale, bottom * y_scale) for left, top, right, bottom in boxes]


def _apply_orientation(box: Box, upright_size: ImageSize, orientation: int) -> Box:
    """EXIF orientations 5 to 8 are a transposition followed by no flip, a horizontal one, both, or a vertical one."""
    top, left, bottom, right = box
    if orientation in (6, 7):
        left, right = upright_size[0] - right, upright_size[0] - left
    if orientation in (7, 8):
        top, bottom = upright_size[1] - bottom, upright_size[1] - top
    return left, top, right, bottom


def _is_smaller_with_same_aspect(record: Record, image_size: ImageSize) -> bool:
    declared_width, declared_height = record.declared_size
    width, height = image_size
    return declared_width > width and abs(declared_height * width / declared_width - height) <= 1


def _fits_declared_size(record: Record) -> bool:
    """Test the box centers only, since the box of a head at the border often extends beyond the image."""
    width, height = record.declared_size
    boxes = (annotation.box for annotation in record.annotations)
    return all(left + right <= 2 * width and top + bottom <= 2 * height for left, top, right, bottom in boxes)
