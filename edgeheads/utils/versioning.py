"""The version check of the stored file formats."""

from __future__ import annotations

from edgeheads.utils.errors import InputError


def check_format_version(version: int, supported_version: int) -> None:
    """Raise `InputError`, a `ValueError`, if a file's `version` is newer than `supported_version`."""
    if version > supported_version:
        raise InputError(f"format {version} needs a newer edgeheads: this one reads up to format {supported_version}")
