"""labelme and X-AnyLabeling: one JSON file per image. A `difficult` or `ignore` shape is an ignore region."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from edgeheads.labels.annotations import EMPTY_BOX, Annotation, Box, Record
from edgeheads.labels.image_lookup import ImageLookup
from edgeheads.labels.parsing import (
    IGNORE_FLAG_NAMES,
    LoadWarnings,
    RecordLoader,
    compute_bounding_box,
    lowercase_keys,
    parse_flag,
    parse_number,
    read_file_header,
    wrap_parse_errors,
)
from edgeheads.labels.path_resolver import PathResolver
from edgeheads.utils.text import format_count

_KEY_PATTERN = re.compile(rb'"(shapes|imagePath|imageData)"\s*:', re.IGNORECASE)
_SHAPE_TYPES_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def is_labelme_file(path: Path) -> bool:
    """Return whether a JSON file starts with one of labelme's keys."""
    return _KEY_PATTERN.search(read_file_header(path)) is not None


@dataclass(frozen=True)
class LabelmeSource:
    """labelme annotation files."""

    paths: list[Path]

    def __str__(self) -> str:
        return f"labelme labels in {format_count(len(self.paths), 'file')}"

    def parse(self, resolver: PathResolver, warnings: LoadWarnings) -> list[RecordLoader]:
        """Return a loader for each file."""
        image_lookup = ImageLookup(resolver)
        return [partial(_load_record, path, image_lookup) for path in self.paths]


def _load_record(path: Path, image_lookup: ImageLookup) -> Record:
    with wrap_parse_errors(path):
        content = json.loads(path.read_bytes(), object_hook=lowercase_keys)
        if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
            raise ValueError("not labelme labels, which have a list of 'shapes'")
        size = parse_number(content.get("imagewidth") or 0), parse_number(content.get("imageheight") or 0)
    annotations = []
    for shape_number, shape in enumerate(content["shapes"], 1):
        with wrap_parse_errors(f"{path}, shape {shape_number}"):
            flags = {**(shape.get("flags") or {}), **shape}
            is_ignored = any(parse_flag(flags.get(name)) for name in IGNORE_FLAG_NAMES)
            annotations.append(Annotation(_parse_box(shape), str(shape["label"]).strip(), is_ignored))
    return Record(image_lookup.find_image(path, str(content.get("imagepath") or "")), annotations, size)


def _parse_box(shape: dict[str, Any]) -> Box:
    shape_type = str(shape.get("shape_type")).strip().lower()
    points = [(parse_number(x), parse_number(y)) for x, y in shape["points"]]
    if shape_type in _SHAPE_TYPES_WITHOUT_AREA:
        return EMPTY_BOX
    if shape_type == "circle":
        (center_x, center_y), radius = points[0], math.dist(points[0], points[1])
        return center_x - radius, center_y - radius, center_x + radius, center_y + radius
    return compute_bounding_box(points)
