"""The `data.yaml` of a YOLO dataset: its class names, and the images of each split."""

from __future__ import annotations

import logging
import os
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from edgeheads.labels.formats.yolo import YoloSchema
from edgeheads.labels.parsing import lowercase_keys, wrap_parse_errors
from edgeheads.labels.path_resolver import PathResolver, get_path_components, parse_split_name
from edgeheads.utils.errors import InputError

log = logging.getLogger(__name__)

_KNOWN_KEYS = ("path", "train", "val", "valid", "validation", "test", "names", "kpt_shape")


class YoloDatasetConfig:
    """A parsed `data.yaml`. The constructor raises `InputError` if the file is malformed."""

    def __init__(self, path: Path, resolver: PathResolver) -> None:
        self._path, self._resolver = path, resolver
        self._content = _read_yaml(path)
        _warn_about_misspelled_keys(path, self._content)
        with wrap_parse_errors(f"{path}, names"):
            names = self._content.get("names") or {}
            names = [names] if isinstance(names, str) else names
            indexed_names = names.items() if isinstance(names, dict) else enumerate(names)
            class_names = {int(index): str(name) for index, name in indexed_names}
        self.schema = YoloSchema(class_names, has_keypoints="kpt_shape" in self._content)

    def resolve_splits(self) -> dict[str, list[Path]]:
        """Return the image directories and image lists of each split.

        A split with no existing path is omitted, because exports declare splits that they do not contain.

        Raises:
            InputError: Only some of a split's paths exist.
        """
        splits = {}
        for key, value in self._content.items():
            if key in _KNOWN_KEYS and value and (split := parse_split_name(key)):
                entries = list(map(str, value if isinstance(value, list) else [value]))
                paths = [self._resolve_entry(entry) for entry in entries]
                if all(paths):
                    splits[split] = list(filter(None, paths))
                elif any(paths):
                    raise InputError(f"{self._path}, {key}: {entries[paths.index(None)]!r} is missing")
        return splits

    def _resolve_entry(self, entry: str) -> Path | None:
        base_directory = self._path.parent
        declared_root = str(self._content.get("path") or "")
        declared_path = base_directory / declared_root.replace("\\", "/") / entry.replace("\\", "/")
        # Roboflow writes "../train/images" for a directory next to the file. The literal path may be another dataset.
        if os.path.exists(declared_path) and "roboflow" not in self._content:
            return declared_path
        # Paths often come from another host, so leading components are dropped. The split's name has to remain,
        # or every split would resolve to the same "images".
        components = [component for component in get_path_components(entry) if component != ".."]
        split_indices = [index for index, component in enumerate(components) if parse_split_name(component)]
        for start in range(split_indices[-1] + 1 if split_indices else max(len(components), 1)):
            if path := self._resolver.find_path(base_directory, *components[start:]):
                return path
        return declared_path if os.path.exists(declared_path) else None


def _read_yaml(path: Path) -> dict[str, Any]:
    with wrap_parse_errors(path):
        try:
            content = yaml.safe_load(path.read_text("utf-8-sig").expandtabs(2))
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            location = f"{path}, line {mark.line + 1}" if mark else path
            raise InputError(f"{location}: not valid YAML: {getattr(error, 'problem', None) or error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: not a YOLO data file, which has keys such as train, val and names")
    return lowercase_keys(content)


def _warn_about_misspelled_keys(path: Path, content: dict[str, Any]) -> None:
    """Other tools add their own keys, so an unknown key gets a warning only if it resembles an absent one."""
    absent_keys = [
        key for key in _KNOWN_KEYS if key not in content and not (parse_split_name(key) == "val" and "val" in content)
    ]
    for key in content:
        if key not in _KNOWN_KEYS and (suggestions := get_close_matches(key, absent_keys, n=1, cutoff=0.75)):
            log.warning("%s: ignoring the unknown key %r: did you mean %r?", path, key, suggestions[0])
