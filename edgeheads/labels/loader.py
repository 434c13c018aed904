"""Loading of a dataset as validated samples, with a warning for everything that is skipped."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path

from edgeheads.imaging import read_image_size
from edgeheads.labels.annotations import LabelFormat, Record, Sample
from edgeheads.labels.class_mapping import select_head_classes
from edgeheads.labels.layout_detection import Layout, LayoutDetector, SourceFinder
from edgeheads.labels.normalization import ImageSize, detect_downscaling, normalize_record
from edgeheads.labels.parsing import LoadWarnings, RecordLoader
from edgeheads.labels.path_resolver import PathResolver, parse_split_name
from edgeheads.utils.errors import InputError
from edgeheads.utils.progress import ProgressCallback, report_progress

log = logging.getLogger(__name__)

SPLITS = ("train", "val", "test")
_MAX_LOGGED_SKIPS = 20  # a missing image directory would otherwise flood the log


class MissingSplitError(InputError):
    """The dataset lacks the requested split. `available` lists the splits that it has."""

    available: tuple[str, ...] = ()


def load_labels(
    path: str | Path,
    split: str | None = None,
    classes: Collection[str] | None = None,
    on_skip: Callable[[str], None] | None = None,
    *,
    format: LabelFormat | None = None,
    on_progress: ProgressCallback | None = None,
) -> list[Sample]:
    """Load COCO, Pascal VOC, YOLO, CrowdHuman, labelme or CVAT labels.

    An image that is missing or unreadable, or whose labels are malformed, is skipped with a warning. The detected
    layout and format are logged at the DEBUG level.

    Args:
        path: A dataset directory or a label file.
        split: "train", "val" or "test". None loads every split. Labels that have no splits serve as "train".
        classes: The names of the head classes. None infers them with `select_head_classes`.
        on_skip: Called with the error message of each skipped image.
        format: "coco", "voc", "yolo", "crowdhuman", "labelme" or "cvat", to ignore files of the other formats. None
            detects the format.
        on_progress: Called after each image.

    Returns:
        One sample for each usable image.

    Raises:
        MissingSplitError: The dataset lacks `split`.
        InputError: An argument or the dataset's structure is invalid, the head classes are ambiguous, or no image is
            usable.
    """
    path, warnings = Path(path), LoadWarnings()
    sized_records = _load_records(_create_record_loaders(path, split, format, warnings), warnings, on_progress)
    skipped = warnings.skipped_images
    if not sized_records:
        remainder = f" (and {len(skipped) - 1} more images are unusable)" if len(skipped) > 1 else ""
        raise InputError(skipped[0] + remainder if skipped else f"{path}: it labels no images")

    box_counts = Counter(annotation.class_name for record, _ in sized_records for annotation in record.annotations)
    head_classes, is_downscaled = select_head_classes(box_counts, classes, path), detect_downscaling(sized_records)
    samples = [normalize_record(record, size, head_classes, is_downscaled, warnings) for record, size in sized_records]

    if len(head_classes) > 1 and not classes:
        class_list = ", ".join(f"{name!r} ({box_counts[name]})" for name in head_classes)
        log.warning("%s: these classes all count as heads: %s", path, class_list)
    for message in skipped[:_MAX_LOGGED_SKIPS]:
        log.warning("skipped %s", message)
    if skipped:
        log.warning("%s: images skipped: %d of %d", path, len(skipped), len(skipped) + len(samples))
    for summary in warnings.format_summaries():
        log.warning("%s: %s", path, summary)
    if on_skip:
        for message in skipped:
            on_skip(message)
    return samples


def load_split_or_all(
    path: Path,
    split: str | None,
    default_split: str,
    classes: Collection[str] | None,
    on_skip: Callable[[str], None] | None = None,
    *,
    on_progress: ProgressCallback | None = None,
) -> list[Sample]:
    """Call `load_labels` for `split`, or for `default_split` if `split` is None.

    A dataset that lacks `default_split` and has at most one split is loaded entirely.

    Raises:
        MissingSplitError: The dataset lacks `split`, or it lacks `default_split` and has several others.
        InputError: As for `load_labels`.
    """
    try:
        return load_labels(path, split or default_split, classes, on_skip, on_progress=on_progress)
    except MissingSplitError as error:
        if split or len(error.available) > 1:
            raise
        if error.available:
            log.info("%s: using its only split, %s", path, error.available[0])
        return load_labels(path, None, classes, on_skip, on_progress=on_progress)


def _create_record_loaders(
    path: Path, split: str | None, format: LabelFormat | None, warnings: LoadWarnings
) -> list[RecordLoader]:
    canonical_split = split and parse_split_name(split)
    if split and not canonical_split:
        raise InputError(f"split must be train, val or test, not {split!r}")
    resolver = PathResolver()
    layout = LayoutDetector(resolver, format).detect_layout(path)
    record_loaders = []
    for find_source in _select_split(layout, canonical_split, path):
        source = find_source()
        log.debug("%s: layout: %s; reading %s", path, layout.name, source)
        record_loaders += source.parse(resolver, warnings)
    return record_loaders


def _select_split(layout: Layout, split: str | None, path: Path) -> list[SourceFinder]:
    if not split:
        return [finder for name in (None, *SPLITS) for finder in layout.splits.get(name, ())]
    if split in layout.splits:
        return layout.splits[split]
    if None in layout.splits and split in ("train", parse_split_name(path.stem)):
        return layout.splits[None]
    available = tuple(name for name in SPLITS if name in layout.splits)
    error = MissingSplitError(f"{path}: no {split} split: it has {' and '.join(available) or 'no splits'}")
    error.available = available
    raise error


def _load_records(
    record_loaders: list[RecordLoader], warnings: LoadWarnings, on_progress: ProgressCallback | None
) -> list[tuple[Record, ImageSize]]:
    """Return one record for each image, with the image's actual size."""
    records_by_image: dict[Path, tuple[Record, ImageSize]] = {}
    for load_record in report_progress(record_loaders, len(record_loaders), "Reading labels", on_progress):
        try:
            record = load_record()
            image_path = record.image_path
            if image_path not in records_by_image:
                records_by_image[image_path] = record, read_image_size(image_path)
            elif record.annotations != records_by_image[image_path][0].annotations:  # splits may overlap
                raise InputError(f"{image_path}: it is labeled twice, and the second labels differ from the first")
        except InputError as error:
            warnings.skipped_images.append(str(error))
    return list(records_by_image.values())
