"""Concurrent detection in image files and URLs, in which an unreadable file does not abort the others."""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from edgeheads.counting import Zone
from edgeheads.imaging import ImageArray, read_image
from edgeheads.imaging.decoding import decode_image
from edgeheads.imaging.encoding import plan_output_paths, write_image
from edgeheads.pipeline.detector import Detector
from edgeheads.structures.detections import Detections
from edgeheads.utils.concurrency import map_ordered
from edgeheads.utils.errors import InputError

if TYPE_CHECKING:
    from edgeheads.video.source import Source


@dataclass(frozen=True)
class FileResult:
    """The detections in one file or URL, with the size of its upright image in pixels. A URL has no credentials."""

    path: Path | str
    width: int
    height: int
    heads: Detections
    zone_counts: dict[str, int] = field(default_factory=dict)


def detect_files(
    detector: Detector,
    paths: Sequence[Path | Source],
    worker_count: int,
    output_directory: Path | None = None,
    blur_conf: float | None = None,
    *,
    zones: Sequence[Zone] = (),
    exclusion_zones: Sequence[Zone] = (),
) -> Generator[FileResult | InputError, None, None]:
    """Detect heads in each file. Every worker thread decodes, processes and saves one file at a time.

    Args:
        detector: The detector. Results contain the heads that reach its `conf`.
        paths: The image files and HTTP sources.
        worker_count: The number of threads.
        output_directory: Where to save a copy of each image with its heads outlined or blurred.
        blur_conf: If given, heads with at least this score are blurred instead of outlined.
        zones: The zones to count heads in. They are not modified.
        exclusion_zones: Heads centered in one of these are omitted from the results, but are still blurred.

    Returns:
        A generator of each file's result or error, in the order of `paths`.

    Raises:
        OSError: An output cannot be written. This aborts the run, since a full disk would fail the other files too.
    """
    tag = "heads" if blur_conf is None else "blurred"
    output_paths: Sequence[Path | None] = (
        plan_output_paths(_assign_file_names(paths), output_directory, tag) if output_directory else [None] * len(paths)
    )

    def process_file(job: tuple[Path | Source, Path | None]) -> FileResult | InputError:
        source, output_path = job
        try:
            image, content = _load_image(source)
            heads = covered = detector(image, conf=blur_conf)
            if blur_conf is not None:
                heads = heads[heads.scores >= detector.conf]
            for zone in exclusion_zones:
                heads = heads[~zone.contains(heads, image.shape)]
            if output_path:
                write_image(output_path, heads.plot(image) if blur_conf is None else covered.blur(image), content)
        except InputError as error:
            return error
        zone_counts = {zone.name: int(zone.contains(heads, image.shape).sum()) for zone in zones}
        return FileResult(get_display_path(source), image.shape[1], image.shape[0], heads, zone_counts)

    return map_ordered(process_file, zip(paths, output_paths, strict=True), worker_count)


def get_display_path(source: Path | Source) -> Path | str:
    """Return a file's path, or a URL with its credentials redacted."""
    return source if isinstance(source, Path) else source.display_name


def _load_image(source: Path | Source) -> tuple[ImageArray, Path | bytes]:
    """Return the image, and the file or the response that it was decoded from."""
    if isinstance(source, Path):
        return read_image(source), source
    from edgeheads.video.image_fetcher import fetch_image_bytes  # deferred: files do not need the video modules

    content = fetch_image_bytes(source)
    return decode_image(content, source.display_name), content


def _assign_file_names(sources: Sequence[Path | Source]) -> list[Path]:
    """Name each URL as a file in the common ancestor of the files, so that its output is at the top level."""
    directories = [os.path.abspath(source.parent) for source in sources if isinstance(source, Path)]
    ancestor = Path(os.path.commonpath(directories) if directories else ".")
    return [
        source
        if isinstance(source, Path)
        else ancestor / (re.sub(r"\W+", "-", source.name, flags=re.ASCII)[:150] + ".url")
        for source in sources
    ]
