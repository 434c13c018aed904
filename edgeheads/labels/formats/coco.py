"""COCO JSON. An annotation with `iscrowd` or `ignore` set is an ignore region."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from edgeheads.labels.annotations import Annotation, Record
from edgeheads.labels.parsing import (
    LoadWarnings,
    RecordLoader,
    lowercase_keys,
    parse_flag,
    parse_number,
    parse_xywh_box,
    wrap_parse_errors,
)
from edgeheads.labels.path_resolver import PathResolver
from edgeheads.utils.errors import InputError


@dataclass(frozen=True)
class CocoSource:
    """A COCO label file."""

    path: Path

    def __str__(self) -> str:
        return f"COCO labels in {self.path}"

    def parse(self, resolver: PathResolver, warnings: LoadWarnings) -> list[RecordLoader]:
        """Return a loader for each entry of `images`. Raise `InputError` if the file's structure is invalid."""
        path = self.path
        with wrap_parse_errors(path):
            content = json.loads(path.read_bytes(), object_hook=lowercase_keys)
        if not isinstance(content, dict) or not isinstance(content.get("images"), list):
            raise InputError(f"{path}: not COCO labels, which have a list of 'images'")
        with wrap_parse_errors(path):
            annotations_by_image, category_ids = _group_annotations(content, warnings)
        image_directories = resolver.find_image_directories(path)

        def load_record(image: dict[str, Any]) -> Record:
            with wrap_parse_errors(f"{path}, image {image['id']}"):
                annotations = list(map(_parse_annotation, annotations_by_image[str(image["id"])]))
                size = parse_number(image.get("width") or 0), parse_number(image.get("height") or 0)
                image_path = resolver.resolve_image(image_directories, image["file_name"], path)
                return Record(image_path, annotations, size, coco_image_id=image["id"], coco_category_ids=category_ids)

        return [partial(load_record, image) for image in content["images"]]


def _group_annotations(
    content: dict[str, Any], warnings: LoadWarnings
) -> tuple[dict[str, list[dict[str, Any]]], dict[str, int | str]]:
    """Return the annotations by image ID, each with an added `class_name`, and the category IDs by class name."""
    # IDs are compared as strings, since some tools write 7 in one list and "7" in another.
    class_names = {str(category["id"]): str(category["name"]) for category in content.get("categories") or ()}
    annotations_by_image: dict[str, list[dict[str, Any]]] = {str(image["id"]): [] for image in content["images"]}
    if len(annotations_by_image) < len(content["images"]):
        duplicate_id = Counter(str(image["id"]) for image in content["images"]).most_common(1)[0][0]
        raise ValueError(f"several images have the id {duplicate_id}")
    category_ids: dict[str, int | str] = {}
    for annotation in content["annotations"]:
        category_id = annotation.get("category_id", 1)
        annotation["class_name"] = class_name = class_names.get(str(category_id), str(category_id))
        category_ids.setdefault(class_name, category_id)
        if (image_id := str(annotation["image_id"])) in annotations_by_image:
            annotations_by_image[image_id].append(annotation)
        else:
            warnings.add("boxes skipped for referring to an unlisted image", f"image_id {image_id}")
    return annotations_by_image, category_ids


def _parse_annotation(annotation: dict[str, Any]) -> Annotation:
    is_ignored = parse_flag(annotation.get("iscrowd")) or parse_flag(annotation.get("ignore"))
    return Annotation(parse_xywh_box(annotation["bbox"]), annotation["class_name"], is_ignored)
