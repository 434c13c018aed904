"""CVAT for images: one XML file for all images. A `difficult` or `ignore` attribute marks an ignore region."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from edgeheads.labels.annotations import EMPTY_BOX, Annotation, Box, Record
from edgeheads.labels.parsing import (
    IGNORE_FLAG_NAMES,
    LoadWarnings,
    RecordLoader,
    compute_bounding_box,
    parse_flag,
    parse_number,
    read_file_header,
    read_xml,
    wrap_parse_errors,
)
from edgeheads.labels.path_resolver import PathResolver, parse_split_name
from edgeheads.utils.errors import InputError

_ROOT_PATTERN = re.compile(rb"<annotations?[\s>]", re.IGNORECASE)


def is_cvat_file(path: Path) -> bool:
    """Return whether an XML file's root is CVAT's <annotations>, as opposed to Pascal VOC's <annotation>."""
    match = _ROOT_PATTERN.search(read_file_header(path))
    return match is not None and match[0].lower().startswith(b"<annotations")


@dataclass(frozen=True)
class CvatSource:
    """The <image> elements of a CVAT label file, or of one of its splits."""

    path: Path
    images: list[Element]

    @classmethod
    def read(cls, path: Path) -> CvatSource:
        """Read all images of a file. Raise `InputError` if it is malformed, or was exported as video."""
        root = read_xml(path)
        if root.find("track") is not None:
            raise InputError(f"{path}: 'CVAT for video' is not supported: export the task as 'CVAT for images'")
        if root.tag != "annotations":
            raise InputError(f"{path}: not CVAT labels: the root element must be <annotations>, not <{root.tag}>")
        return cls(path, root.findall("image"))

    def group_by_split(self) -> dict[str | None, CvatSource]:
        """Group the images by their `subset`. The key None holds the subsets that are not named as a split."""
        sources: dict[str | None, CvatSource] = {}
        for image in self.images:
            split = parse_split_name(image.get("subset", ""))
            sources.setdefault(split, CvatSource(self.path, [])).images.append(image)
        return sources

    def __str__(self) -> str:
        return f"CVAT labels in {self.path}"

    def parse(self, resolver: PathResolver, warnings: LoadWarnings) -> list[RecordLoader]:
        """Return a loader for each image."""
        image_directories = resolver.find_image_directories(self.path)

        def load_record(image: Element) -> Record:
            with wrap_parse_errors(f"{self.path}, image {image.get('id')}"):
                annotations = [_parse_annotation(shape) for shape in image if shape.tag != "tag"]
                size = parse_number(image.get("width") or 0), parse_number(image.get("height") or 0)
                name, subset = image.attrib["name"], image.get("subset")
            # A project's export has a directory for each subset.
            image_path = resolver.resolve_image(image_directories, f"{subset}/{name}" if subset else name, self.path)
            return Record(image_path, annotations, size)

        return [partial(load_record, image) for image in self.images]


def _parse_annotation(shape: Element) -> Annotation:
    attributes = {child.get("name", "").lower(): child.text for child in shape.findall("attribute")}
    is_ignored = any(parse_flag(attributes.get(name)) for name in IGNORE_FLAG_NAMES)
    return Annotation(_parse_box(shape), shape.attrib["label"].strip(), is_ignored)


def _parse_box(shape: Element) -> Box:
    """Return the shape's axis-aligned bounding box. Points, polylines and skeletons have none."""

    def parse_attributes(*names: str) -> list[float]:
        return [parse_number(shape.attrib[name]) for name in names]

    angle = math.radians(parse_number(shape.get("rotation") or 0))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    match shape.tag:
        case "box":
            left, top, right, bottom = parse_attributes("xtl", "ytl", "xbr", "ybr")
            x, y, width, height = (left + right) / 2, (top + bottom) / 2, abs(right - left), abs(bottom - top)
            half_width, half_height = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
        case "ellipse":
            x, y, radius_x, radius_y = parse_attributes("cx", "cy", "rx", "ry")
            half_width = math.hypot(radius_x * cos, radius_y * sin)
            half_height = math.hypot(radius_x * sin, radius_y * cos)
        case "mask":
            left, top, width, height = parse_attributes("left", "top", "width", "height")
            return left, top, left + width, top + height
        case "polygon":
            pairs = (pair.split(",") for pair in shape.attrib["points"].split(";"))
            return compute_bounding_box([(parse_number(x), parse_number(y)) for x, y in pairs])
        case _:
            return EMPTY_BOX
    return x - half_width, y - half_height, x + half_width, y + half_height
