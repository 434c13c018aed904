"""Resolution of the paths in label files, which may have been written on another host or file system."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, unquote_plus

from edgeheads.imaging import IMAGE_SUFFIXES
from edgeheads.utils.errors import InputError
from edgeheads.utils.redaction import redact_credentials

LABEL_DIRECTORY_NAMES = ("annotations", "labels")
_SPLIT_ALIASES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def parse_split_name(name: str) -> str | None:
    """Return the split that a name such as `valid`, `train2017` or `annotation_val` denotes, if it is exactly one."""
    splits = {_SPLIT_ALIASES[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLIT_ALIASES}
    return splits.pop() if len(splits) == 1 else None


def get_path_components(path: str) -> list[str]:
    """Split a POSIX or Windows path into its components."""
    return [component for component in re.split(r"[\\/]", path) if component not in ("", ".")]


def get_parent_directory(path: Path) -> Path:
    """Return the parent directory. Unlike `Path.parent`, this is also correct for `.` and `..`."""
    return path / ".." if path.name in ("", "..") else path.parent


def require_single_path(paths: list[Path], subject: str) -> Path:
    """Return the only element of a nonempty list, or raise an `InputError` that says what `subject` could be."""
    if len(paths) > 1:
        raise InputError(f"{subject} could be {' or '.join(path.name for path in paths[:4])}")
    return paths[0]


class PathResolver:
    """Case-insensitive path lookup that lists each directory once. Listings exclude hidden entries."""

    def __init__(self) -> None:
        self._indexes: dict[Path, dict[str, list[str]]] = {}

    def list_files(self, directory: Path, *suffixes: str) -> list[Path]:
        """Return the entries of `directory` that end in one of the lowercase `suffixes`."""
        index = self._get_index(directory)
        return [directory / name for key, names in index.items() if key.endswith(suffixes) for name in names]

    def list_files_recursively(self, directory: Path, suffix: str) -> list[Path]:
        """Apply `list_files` at every depth. Symbolic links are not followed, since they can form a cycle."""
        children = [child for child in self.list_subdirectories(directory) if not child.is_symlink()]
        nested_files = [file for child in children for file in self.list_files_recursively(child, suffix)]
        return self.list_files(directory, suffix) + nested_files

    def list_subdirectories(self, directory: Path) -> list[Path]:
        """Return the subdirectories, sorted by name."""
        with os.scandir(directory) as entries:
            return sorted(directory / entry.name for entry in entries if entry.is_dir() and entry.name[0] != ".")

    def find_path(self, directory: Path, *components: str) -> Path | None:
        """Return `directory` joined with `components` if that exists, preferring an exact match of each name."""
        path = directory
        for component in components:
            if component == ".." or component.startswith(".") and os.path.exists(path / component):
                path /= component
            elif names := self._get_index(path).get(_normalize_name(component)):
                path /= component if component in names else names[0]
            else:
                return None
        return path

    def find_existing(self, directory: Path, *relative_paths: str) -> list[Path]:
        """Return those of `relative_paths` that exist in `directory`, in the given order."""
        return [path for name in relative_paths if (path := self.find_path(directory, *get_path_components(name)))]

    def find_sibling(self, directory: Path, name: str, sibling_name: str) -> Path | None:
        """Replace the last component `name` with `sibling_name`, as in images/val to labels/val, if that exists."""
        components = directory.absolute().parts
        for index in range(len(components) - 1, 0, -1):
            if components[index].lower() == name:
                return self.find_path(Path(*components[:index]), sibling_name, *components[index + 1 :])
        return None

    def find_images_by_stem(self, directory: Path, stem: str) -> list[Path]:
        """Return the images with this stem and any suffix. Exact matches of the stem exclude the others."""
        index, key = self._get_index(directory), _normalize_name(stem)
        names = [name for suffix in IMAGE_SUFFIXES for name in index.get(key + suffix, ())]
        return [directory / name for name in sorted([name for name in names if name.startswith(stem)] or names)]

    def resolve_image(self, search_directories: Sequence[Path], declared_path: str, location: object) -> Path:
        """Find the image that a label refers to, even if its leading directories or its suffix are stale.

        Args:
            search_directories: The base directories, in order of priority.
            declared_path: The path in the label file. The longest trailing part of it that exists is used. It may be a
                URL, or percent-encoded.
            location: The label file or line, for error messages.

        Raises:
            InputError: No image matches, or several match that differ only in suffix.
        """
        if os.path.isabs(declared_path) and os.path.isfile(declared_path):
            return Path(declared_path)
        interpretations = [get_path_components(path) or [""] for path in _list_path_interpretations(declared_path)]
        candidates = []
        for length in range(max(map(len, interpretations)), 0, -1):
            for *parent_names, file_name in (parts[-length:] for parts in interpretations if len(parts) >= length):
                stem, suffix = os.path.splitext(file_name)
                has_image_suffix = suffix.lower() in IMAGE_SUFFIXES
                for base_directory in search_directories:
                    if directory := self.find_path(base_directory, *parent_names):
                        if has_image_suffix and (image_path := self.find_path(directory, file_name)):
                            return image_path
                        candidates.append((directory, stem if has_image_suffix else file_name))
        subject = f"{location}: the image {redact_credentials(declared_path)!r}"
        for directory, stem in candidates:
            if image_paths := self.find_images_by_stem(directory, stem):
                return require_single_path(image_paths, subject)
        raise InputError(f"{subject} is missing")

    def find_image_directories(self, label_path: Path) -> list[Path]:
        """Return the search directories for a file that labels many images, with those of its own split first."""
        label_directory, split = label_path.parent, parse_split_name(label_path.stem)
        base_directories = [label_directory]
        if label_directory.resolve().name.lower() in LABEL_DIRECTORY_NAMES:
            base_directories.append(get_parent_directory(label_directory))
        common_directories = [
            directory
            for base in base_directories
            for directory in (base, *self.find_existing(base, "images", "JPEGImages", "data"))
        ]
        split_directories = []
        for parent in filter(Path.is_dir, common_directories):
            for child in self.list_subdirectories(parent):
                # CVAT pairs instances_NAME.json with images/NAME, for any NAME.
                if (split and parse_split_name(child.name) == split) or label_path.stem == f"instances_{child.name}":
                    split_directories += [child, *self.find_existing(child, "images")]
        return split_directories + common_directories

    def _get_index(self, directory: Path) -> dict[str, list[str]]:
        """Return the directory's entry names, grouped by normalized name."""
        if directory not in self._indexes:
            index = self._indexes[directory] = {}
            for name in sorted(os.listdir(directory)) if os.path.isdir(directory) else ():
                if not name.startswith("."):
                    index.setdefault(_normalize_name(name), []).append(name)
        return self._indexes[directory]


def _list_path_interpretations(declared_path: str) -> list[str]:
    """Return the literal path, and then the paths that it denotes as a URL. Label Studio's is in the parameter `d`."""
    url_path, _, query = declared_path.partition("?")
    parameters = [parameter.removeprefix("d=") for parameter in query.split("&") if parameter.startswith("d=")]
    decoded_paths = [decode(path) for path in parameters or [url_path] for decode in (unquote, unquote_plus)]
    return list(dict.fromkeys([declared_path, *decoded_paths]))


def _normalize_name(name: str) -> str:
    # Windows is case-insensitive, and macOS stores names in decomposed form (NFD).
    return unicodedata.normalize("NFC", name).casefold()
