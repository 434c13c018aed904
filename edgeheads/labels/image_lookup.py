"""Lookup of the image that belongs to a label file, for the formats that have one file per image."""

from __future__ import annotations

import os
from pathlib import Path

from edgeheads.imaging import IMAGE_SUFFIXES
from edgeheads.labels.path_resolver import (
    LABEL_DIRECTORY_NAMES,
    PathResolver,
    get_parent_directory,
    get_path_components,
)
from edgeheads.utils.errors import InputError

_IMAGE_DIRECTORY_NAMES = ("JPEGImages", "images")


class ImageLookup:
    """Finds the image of each label file, and caches the search directories of each label directory."""

    def __init__(self, resolver: PathResolver) -> None:
        self._resolver = resolver
        self._search_directories: dict[Path, list[Path]] = {}

    def find_image(self, label_path: Path, declared_path: str) -> Path:
        """Prefer the image with the label file's stem, because renaming both files leaves `declared_path` stale.

        `declared_path` is the fallback, unless it names an image that has its own label file.

        Raises:
            InputError: No image matches, or several do.
        """
        resolver, label_directory = self._resolver, label_path.parent
        if label_directory not in self._search_directories:
            self._search_directories[label_directory] = self._find_search_directories(label_directory)
        directories = self._search_directories[label_directory]
        declared_stem, declared_suffix = os.path.splitext((get_path_components(declared_path) or [""])[-1])
        suffix = declared_suffix if declared_suffix.lower() in IMAGE_SUFFIXES else ".jpg"
        try:
            return resolver.resolve_image(directories, label_path.stem + suffix, label_path)
        except InputError:
            declared_label_path = resolver.find_path(label_directory, declared_stem + label_path.suffix)
            if not declared_stem or declared_label_path not in (None, label_path):
                raise
        return resolver.resolve_image(directories, declared_path, label_path)

    def _find_search_directories(self, label_directory: Path) -> list[Path]:
        """Images are next to the label files, or in JPEGImages or images, whose subdirectories mirror Annotations."""
        resolver, parent, resolved = self._resolver, get_parent_directory(label_directory), label_directory.resolve()
        directories = [
            label_directory,
            *resolver.find_existing(label_directory, *_IMAGE_DIRECTORY_NAMES),
            *resolver.find_existing(parent, *_IMAGE_DIRECTORY_NAMES),
        ]
        for label_name in LABEL_DIRECTORY_NAMES:
            siblings = (resolver.find_sibling(resolved, label_name, name) for name in _IMAGE_DIRECTORY_NAMES)
            directories += filter(None, siblings)
        if resolved.name.lower() == "annotations":
            directories.append(parent)
        return directories
