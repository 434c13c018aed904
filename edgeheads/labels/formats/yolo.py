"""YOLO: one text file per image, with a class index and a normalized box or polygon on each line."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from edgeheads.imaging import IMAGE_SUFFIXES
from edgeheads.imaging.discovery import find_images
from edgeheads.labels.annotations import Annotation, Record
from edgeheads.labels.parsing import LoadWarnings, RecordLoader, parse_number, read_lines
from edgeheads.labels.path_resolver import PathResolver
from edgeheads.utils.errors import InputError
from edgeheads.utils.text import format_count

_CLASS_FILE_NAMES = ("classes.txt", "obj.names", "_darknet.labels")
_MAX_NORMALIZED_VALUE = 2  # a box may extend beyond the image, but a larger value must be in pixels


@dataclass(frozen=True)
class YoloSchema:
    """The meaning of a line's fields: the class names by index, and whether keypoints follow the box."""

    class_names: dict[int, str] = field(default_factory=dict)
    has_keypoints: bool = False


@dataclass(frozen=True)
class YoloSource:
    """Images and their YOLO label files.

    Attributes:
        label_paths: The label file of each image. None marks a background image, as in Darknet.
        schema: From `data.yaml`. Without class names, `parse` looks for a class file.
        image_errors: The error message of each listed image that is missing.
    """

    label_paths: dict[Path, Path | None]
    schema: YoloSchema
    image_errors: list[str]

    @classmethod
    def find(cls, paths: list[Path], schema: YoloSchema, resolver: PathResolver) -> YoloSource | None:
        """Pair images with label files. `paths` are images, directories or image lists.

        Returns:
            None if no image has a label file.
        """
        image_paths: list[Path] = []
        image_errors: list[str] = []
        for path in paths:
            if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
                image_paths += find_images([str(path)], image_errors.append)
                continue
            image_directories = [path.parent, *resolver.find_image_directories(path)]
            for line_number, line in read_lines(path):
                try:
                    image_paths.append(resolver.resolve_image(image_directories, line, f"{path}, line {line_number}"))
                except InputError as error:
                    image_errors.append(str(error))
        label_paths = {image_path: _find_label_file(image_path, resolver) for image_path in image_paths}
        return cls(label_paths, schema, image_errors) if any(label_paths.values()) else None

    def __str__(self) -> str:
        return f"YOLO labels for {format_count(len(self.label_paths), 'image')}"

    def parse(self, resolver: PathResolver, warnings: LoadWarnings) -> list[RecordLoader]:
        """Return a loader for each image."""
        warnings.skipped_images += self.image_errors
        image_directories = {label.parent: image.parent for image, label in self.label_paths.items() if label}
        for label_directory, image_directory in image_directories.items():
            if label_directory == image_directory:  # a text file among images is not necessarily a label file
                continue
            for path in resolver.list_files(label_directory, ".txt"):
                is_class_file = path.name.lower() in _CLASS_FILE_NAMES
                if not is_class_file and not resolver.find_images_by_stem(image_directory, path.stem):
                    warnings.add("label files skipped for having no image", path)
        schema = self.schema
        if not schema.class_names:
            schema = replace(schema, class_names=_read_class_names(min(image_directories), resolver))
        return [partial(_load_record, image, label, schema, warnings) for image, label in self.label_paths.items()]


def _find_label_file(image_path: Path, resolver: PathResolver) -> Path | None:
    """Search the `labels` sibling of the last `images` directory, the image's directory, and `labels` inside it."""
    name, directory = f"{image_path.stem}.txt", image_path.parent
    sibling_directory = resolver.find_sibling(directory, "images", "labels")
    sibling_path = resolver.find_path(sibling_directory, name) if sibling_directory else None
    return sibling_path or resolver.find_path(directory, name) or resolver.find_path(directory, "labels", name)


def _read_class_names(label_directory: Path, resolver: PathResolver) -> dict[int, str]:
    # Two levels reach the dataset root from labels/train or train/labels.
    for directory in (label_directory, *label_directory.absolute().parents[:2]):
        for path in resolver.find_existing(directory, *_CLASS_FILE_NAMES):
            return dict(enumerate(name for _, name in read_lines(path)))
    return {}


def _load_record(image_path: Path, label_path: Path | None, schema: YoloSchema, warnings: LoadWarnings) -> Record:
    if label_path is None:
        warnings.add("images with no label file, treated as background", image_path)
        return Record(image_path, [])
    annotations = []
    rows = [(line_number, line, _split_fields(line)) for line_number, line in read_lines(label_path)]
    has_polygons = any(len(fields) > 7 for *_, fields in rows)
    for line_number, line, fields in rows:
        try:
            if len(fields) < 5:
                raise ValueError(f"expected a class and x, y, width and height, not {line[:60]!r}")
            if _has_score_and_track_id(fields, has_polygons) and not schema.has_keypoints:
                warnings.add("rows read as a box with a score and a track ID", f"{label_path}, line {line_number}")
                fields = fields[:5]
            annotations.append(_parse_annotation(fields, schema))
        except ValueError as error:
            raise InputError(f"{label_path}, line {line_number}: {error}") from error
    return Record(image_path, annotations, is_normalized=True)


def _split_fields(line: str) -> list[str]:
    """Split at whitespace, which allows decimal commas. If that gives too few fields, split at ";" or else at ","."""
    fields = [stripped for token in line.partition("#")[0].split() if (stripped := token.strip(",;"))]
    if len(fields) < 5:
        fields = [token for token in re.split(";" if ";" in line else ",", line) if token.strip()]
    return fields


def _has_score_and_track_id(fields: list[str], has_polygons: bool) -> bool:
    """Distinguish a box with a score and a track ID from a triangle, which also has six values after the class.

    An ID of 0 or 1 is also a valid coordinate. It is an ID if it has no decimals and the file has no larger polygon.
    """
    if len(fields) != 7:
        return False
    has_large_integer = any(value > 1 and value.is_integer() for value in map(parse_number, fields[5:]))
    is_normalized = max(map(parse_number, fields[1:5])) <= _MAX_NORMALIZED_VALUE
    return is_normalized and (has_large_integer or (fields[6].strip() in ("-1", "0", "1") and not has_polygons))


def _parse_annotation(fields: list[str], schema: YoloSchema) -> Annotation:
    class_index, *values = map(parse_number, fields)
    if class_index < 0 or not class_index.is_integer():
        raise ValueError(f"the class must be a non-negative integer, not {fields[0]!r}")
    if len(values) <= 5 or schema.has_keypoints:  # a fifth value is a score or a track ID
        center_x, center_y, width, height = values = values[:4]
        box = center_x - width / 2, center_y - height / 2, center_x + width / 2, center_y + height / 2
    elif len(values) % 2 == 0:
        box = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    else:
        raise ValueError(f"{len(values)} numbers are neither a box nor a polygon")
    if max(values) > _MAX_NORMALIZED_VALUE:
        raise ValueError(f"{max(values):g} is not a fraction of the image: YOLO coordinates range from 0 to 1")
    return Annotation(box, schema.class_names.get(int(class_index), str(int(class_index))))
