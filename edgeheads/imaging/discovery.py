"""Expansion of files, directories and glob patterns into a list of image files."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from edgeheads.imaging.decoding import IMAGE_SUFFIXES


def find_images(sources: Iterable[str], on_error: Callable[[str], None]) -> list[Path]:
    """List image files.

    Args:
        sources: Files, directories and glob patterns. A file is accepted with any suffix. A directory is searched
            recursively, except for hidden entries.
        on_error: Called with a message for each source that has no images and each directory that cannot be listed.

    Returns:
        Each image once, in the order of `sources` and then by name.
    """
    images_by_absolute_path: dict[str, Path] = {}
    for source in sources:
        if os.path.isfile(source):
            paths = [source]
        else:
            # An existing path is never a pattern, even if it contains brackets.
            matches = [source] if os.path.exists(source) else sorted(glob.glob(source, recursive=True))
            visited: set[str] = set()
            paths = [path for match in matches for path in _walk_images(match, visited, on_error)]
            if not paths:
                on_error(f"{source}: {'contains no images' if matches else 'no such file or directory'}")
        for path in paths:
            images_by_absolute_path.setdefault(os.path.abspath(path), Path(path))
    return list(images_by_absolute_path.values())


def _walk_images(path: str, visited: set[str], on_error: Callable[[str], None]) -> Iterator[str]:
    if not os.path.isdir(path):
        if os.path.splitext(path)[1].lower() in IMAGE_SUFFIXES:
            yield path
        return
    visited.add(os.path.realpath(path))  # symbolic links can form a cycle
    try:
        names = sorted(os.listdir(path))
    except OSError as error:
        on_error(f"{path}: {error.strerror}")
        return
    for name in names:
        child = os.path.join(path, name)
        if not name.startswith(".") and not (os.path.isdir(child) and os.path.realpath(child) in visited):
            yield from _walk_images(child, visited, on_error)
