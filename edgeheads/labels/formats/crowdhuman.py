"""CrowdHuman `.odgt`: one JSON object per line and image, with a head box (`hbox`) for each person."""

from __future__ import annotations

import json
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
    parse_xywh_box,
    read_lines,
    wrap_parse_errors,
)
from edgeheads.labels.path_resolver import PathResolver


@dataclass(frozen=True)
class CrowdHumanSource:
    """A CrowdHuman label file."""

    path: Path

    def __str__(self) -> str:
        return f"CrowdHuman labels in {self.path}"

    def parse(self, resolver: PathResolver, warnings: LoadWarnings) -> list[RecordLoader]:
        """Return a loader for each line. Raise `InputError` if the file cannot be read."""
        image_directories = resolver.find_image_directories(self.path)

        def load_record(location: str, line: str) -> Record:
            with wrap_parse_errors(location):
                content = json.loads(line, object_hook=lowercase_keys)
                image_path = resolver.resolve_image(image_directories, str(content["id"]), location)
                return Record(image_path, list(map(_parse_annotation, content["gtboxes"])))

        lines = read_lines(self.path)
        return [partial(load_record, f"{self.path}, line {line_number}", line) for line_number, line in lines]


def _parse_annotation(person: dict[str, Any]) -> Annotation:
    tag = str(person.get("tag", "person")).strip().lower()
    if tag not in ("person", "mask"):
        raise ValueError(f"a box's tag must be 'person' or 'mask', not {tag!r}")
    if tag == "mask":  # a crowd, a reflection or a depiction of people
        return Annotation(parse_xywh_box(person.get("fbox") or person["hbox"]), "head", is_ignored=True)
    is_ignored = any(parse_flag((person.get(key) or {}).get("ignore")) for key in ("head_attr", "extra"))
    return Annotation(parse_xywh_box(person["hbox"]), "head", is_ignored)
