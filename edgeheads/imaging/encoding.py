"""Encoding and naming of output images that are derived from image files.

An output's only metadata is a comment with a checksum of its source file. It lets a later run replace the outputs of
the same sources and keep every other file, such as the output of a different IMG_0001.jpg.
"""

from __future__ import annotations

import hashlib
import io
import logging
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PIL import Image, PngImagePlugin

from edgeheads.environment.opencv import cv2
from edgeheads.imaging.conversion import ImageArray
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import can_overwrite, generate_numbered_names, write_atomically

log = logging.getLogger(__name__)

_LOSSLESS_SUFFIXES = frozenset({".bmp", ".gif", ".pgm", ".png", ".ppm", ".tif", ".tiff"})
_MAX_JPEG_SIDE = 65500
_COMMENT_PREFIX = "edgeheads "
_OUTPUT_NAME_PATTERN = re.compile(r".*\.[a-z]+(-\d+)?\.(jpg|png)", re.DOTALL)


def plan_output_paths(image_paths: Sequence[Path], output_directory: Path, tag: str) -> list[Path]:
    """Choose an output path for each image: a/b.jpg becomes `output_directory`/a/b.`tag`.jpg.

    Lossless formats become PNG, and the others JPEG. A name that collides with an unrelated file, or case-insensitively
    with another output, is numbered.

    Args:
        image_paths: At least one source image. Their directory structure is kept, below their common ancestor.
        output_directory: The root of the outputs.
        tag: A lowercase word to insert before the suffix.

    Returns:
        The output paths, in the order of `image_paths`.
    """
    source_paths = [Path(os.path.abspath(path)) for path in image_paths]
    common_ancestor = os.path.commonpath([path.parent for path in source_paths])
    reserved_paths: set[str] = set()
    output_paths, numbered_paths = [], []
    for source_path in source_paths:
        directory = output_directory / source_path.parent.relative_to(common_ancestor)
        stem = f"{source_path.stem}.{tag}"
        suffix = ".png" if source_path.suffix.lower() in _LOSSLESS_SUFFIXES else ".jpg"
        is_own_output = partial(_is_output_of, source_path)
        candidates = (directory / f"{name}{suffix}" for name in generate_numbered_names(stem))
        output_path = next(
            path
            for path in candidates
            if str(path).casefold() not in reserved_paths and can_overwrite(path, is_own_output)
        )
        reserved_paths.add(str(output_path).casefold())
        output_paths.append(output_path)
        if output_path.stem != stem:
            numbered_paths.append(output_path)
    if numbered_paths:
        log.warning(
            "images numbered because their names are in use: %d (first: %s)", len(numbered_paths), numbered_paths[0]
        )
    return output_paths


def is_generated_image(output_directory: Path, path: Path) -> bool:
    """Return whether `path` is an output that `write_image` saved somewhere in `output_directory`."""
    return (
        _OUTPUT_NAME_PATTERN.fullmatch(path.name) is not None
        and path.resolve().is_relative_to(output_directory.resolve())
        and _read_comment(path).startswith(_COMMENT_PREFIX)
    )


def write_image(path: Path, image: ImageArray, source_path: Path | bytes) -> None:
    """Write an image atomically. The source's metadata is dropped: it may hold a location or an unblurred thumbnail.

    Args:
        path: The output file. The format is PNG for the suffix `.png`, and JPEG otherwise.
        image: (H, W, 3) uint8 BGR, C-contiguous.
        source_path: The file that `image` is derived from, or its content, for the checksum.

    Raises:
        InputError: A side exceeds the limit of JPEG.
    """
    height, width = image.shape[:2]
    pil_image, buffer = Image.frombuffer("RGB", (width, height), image, "raw", "BGR", 0, 1), io.BytesIO()
    if path.suffix.lower() == ".png":
        metadata = PngImagePlugin.PngInfo()
        metadata.add_text("comment", _create_comment(source_path))
        pil_image.save(buffer, "PNG", pnginfo=metadata, compress_level=1)
    elif max(width, height) <= _MAX_JPEG_SIDE:
        pil_image.save(buffer, "JPEG", comment=_create_comment(source_path), quality=92)
    else:
        raise InputError(f"{path}: {width}x{height} pixels exceeds JPEG's limit of {_MAX_JPEG_SIDE} per side")
    write_atomically(path, buffer.getvalue())


def encode_jpeg(image: ImageArray, quality: int) -> bytes:
    """Encode an (H, W, 3) uint8 BGR image without metadata, at a `quality` from 0 to 100."""
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def _is_output_of(source_path: Path, path: Path) -> bool:
    return _read_comment(path) == _create_comment(source_path)


def _create_comment(source: Path | bytes) -> str:
    try:
        content = source if isinstance(source, bytes) else source.read_bytes()
        return _COMMENT_PREFIX + hashlib.sha256(content).hexdigest()[:16]
    except OSError:  # decoding the source reports this error
        return _COMMENT_PREFIX


def _read_comment(path: Path) -> str:
    try:
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            comment = image.info.get("comment", "")
    except (OSError, ValueError, Image.DecompressionBombError):
        return ""
    return comment.decode(errors="replace") if isinstance(comment, bytes) else comment
