"""Output files: validation, the overwrite policy, unique names, and writes that survive a crash or a full disk."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from edgeheads.utils.errors import InputError

log = logging.getLogger(__name__)

OutputPredicate = Callable[[Path], bool]
"""Returns whether an existing file is the output of an earlier run of the same operation."""


def check_writable(path: Path, *, is_directory: bool) -> None:
    """Check that an output can be written, before the work that produces it starts.

    Args:
        path: The output file or directory. Neither it nor its parents have to exist.
        is_directory: Whether the output is a directory.

    Raises:
        InputError: `path` exists with the other type, or its nearest existing directory is a file or is read-only.
    """
    if path.exists() and path.is_dir() != is_directory:
        expected, actual = ("directory", "file") if is_directory else ("file", "directory")
        raise InputError(f"{path}: the output must be a {expected}, but this is a {actual}")
    directory = path if is_directory else path.parent
    existing_ancestor = next(ancestor for ancestor in (directory, *directory.parents) if ancestor.exists())
    if not existing_ancestor.is_dir():
        raise InputError(f"{path}: {existing_ancestor} is a file, not a directory")
    if not os.access(existing_ancestor, os.W_OK):
        raise InputError(f"{path}: the directory {existing_ancestor} is not writable")


def can_overwrite(path: Path, is_own_output: OutputPredicate | None) -> bool:
    """Apply the overwrite policy: an output file may take an unused path, or replace its own earlier version."""
    return not os.path.lexists(path) or (is_own_output is not None and is_own_output(path))


def check_output_path(path: Path, *, is_directory: bool, is_own_output: OutputPredicate | None = None) -> None:
    """Check that an output can be written without destroying data, before the work that produces it starts.

    Args:
        path: The output file, or the output directory, which must be new or empty.
        is_directory: Whether the output is a directory.
        is_own_output: Identifies the files that may be replaced. With None, no file may be.

    Raises:
        InputError: `path` fails `check_writable`, or holds data that must not be overwritten.
    """
    check_writable(path, is_directory=is_directory)
    if path.exists() and (any(path.iterdir()) if is_directory else not can_overwrite(path, is_own_output)):
        reason = "is not the output of an earlier run" if is_own_output else "is never overwritten"
        raise InputError(f"{path}: already exists and {reason}: choose another path")


def generate_numbered_names(name: str, separator: str = "-", first_number: int = 2) -> Iterator[str]:
    """Yield `name`, `name-2`, `name-3` and so on indefinitely. The caller takes the first one that is unused."""
    yield name
    yield from (f"{name}{separator}{number}" for number in count(first_number))


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data` atomically and durably, creating its parent directories.

    Raises:
        OSError: The write failed. The error names `path`, which keeps its previous content.
    """
    # The name is truncated because a file name is limited to 255 bytes.
    temporary_path = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with temporary_path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def staging_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a temporary directory whose entries move into `output_directory` only if the block succeeds.

    Raises:
        OSError: A write failed. The error names `output_directory`.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(".partial", ".", output_directory) as temporary_directory:
            yield Path(temporary_directory)
            for name in os.listdir(temporary_directory):
                Path(temporary_directory, name).replace(output_directory / name)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(output_directory)) from error


def is_nonempty_file(path: Path) -> bool:
    """Return whether `path` is a regular file of at least one byte."""
    return path.is_file() and path.stat().st_size > 0


def back_up_file(path: Path) -> None:
    """Rename a nonempty `out.csv` to the first unused name among `out.old1.csv`, `out.old2.csv` and so on."""
    if is_nonempty_file(path):
        target = path.resolve()  # a symbolic link stays, so that new output goes to the same disk
        stems = generate_numbered_names(target.stem, ".old", first_number=1)
        candidates = (target.with_name(stem + target.suffix) for stem in stems)
        backup_path = target.rename(next(candidate for candidate in candidates if not os.path.lexists(candidate)))
        log.warning("%s existed already, and is kept as %s", path, backup_path.name)
