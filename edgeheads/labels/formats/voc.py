"""Pascal VOC: one XML file per image. A `difficult` object is an ignore region."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from edgeheads.labels.annotations import EMPTY_BOX, Annotation, Record
from edgeheads.labels.image_lookup import ImageLookup
from edgeheads.labels.parsing import (
    LoadWarnings,
    RecordLoader,
    parse_flag,
    parse_number,
    read_lines,
    read_xml,
    wrap_parse_errors,
)
from edgeheads.labels.path_resolver import PathResolver, get_path_components
from edgeheads.utils.text import format_count


@dataclass(frozen=True)
class VocSource:
    """Pascal VOC annotation files."""

    paths: list[Path]

    @classmethod
    def from_split_list(cls, list_path: Path, annotation_directory: Path, resolver: PathResolver) -> VocSource:
        """Select the files in `annotation_directory` that a split list names, by stem or by image path."""
        paths = []
        for _, line in read_lines(list_path):
            *parent_names, name = get_path_components(line) or [line]
            candidates = (
                resolver.find_path(annotation_directory, *parent_names[start:], f"{stem}.xml")
                for start in range(len(parent_names) + 1)
                for stem in (name, os.path.splitext(name)[0])
            )
            paths.append(next(filter(None, candidates), annotation_directory / f"{name}.xml"))
        return cls(list(dict.fromkeys(paths)))

    def __str__(self) -> str:
        return f"Pascal VOC labels in {format_count(len(self.paths), 'file')}"

    def parse(self, resolver: PathResolver, warnings: LoadWarnings) -> list[RecordLoader]:
        """Return a loader for each file."""
        image_lookup = ImageLookup(resolver)
        return [partial(_load_record, path, image_lookup) for path in self.paths]


def _load_record(path: Path, image_lookup: ImageLookup) -> Record:
    root = read_xml(path)
    with wrap_parse_errors(path):
        if root.tag != "annotation":
            raise ValueError(f"not Pascal VOC labels: the root element must be <annotation>, not <{root.tag}>")
        size = parse_number(_get_text(root, "size/width") or 0), parse_number(_get_text(root, "size/height") or 0)
    annotations = []
    for object_number, element in enumerate(root.findall("object"), 1):
        with wrap_parse_errors(f"{path}, object {object_number}"):
            annotations.append(_parse_annotation(element))
    if _has_one_based_corners(root, annotations):
        annotations = [item._replace(box=(item.box[0] - 1, item.box[1] - 1, *item.box[2:])) for item in annotations]
    return Record(image_lookup.find_image(path, _get_text(root, "filename")), annotations, size)


def _has_one_based_corners(root: ElementTree.Element, annotations: list[Annotation]) -> bool:
    """The VOC challenge's corners are inclusive pixel indices from 1, but most tools write coordinates from 0.

    The challenge's convention applies if <source> declares it and every coordinate is consistent with it.
    """
    source = _get_text(root, "source/database") + _get_text(root, "source/annotation")
    coordinates = (float(value) for annotation in annotations for value in annotation.box)
    return "VOC" in source.upper() and all(value >= 1 and value.is_integer() for value in coordinates)


def _parse_annotation(element: ElementTree.Element) -> Annotation:
    class_name, box = _get_text(element, "name") or "head", element.find("bndbox")
    if box is None:  # HollywoodHeads has empty objects
        return Annotation(EMPTY_BOX, class_name)
    coordinates = {child.tag: child.text for child in box}
    left, top, right, bottom = (parse_number(coordinates[tag]) for tag in ("xmin", "ymin", "xmax", "ymax"))
    return Annotation((left, top, right, bottom), class_name, parse_flag(_get_text(element, "difficult")))


def _get_text(element: ElementTree.Element, xpath: str) -> str:
    return (element.findtext(xpath) or "").strip()
