"""`edgeheads detect`."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from contextlib import closing
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from edgeheads.cli import options
from edgeheads.cli.formatters import DETECTION_FORMATS
from edgeheads.cli.geometry import Exclusions, parse_geometry
from edgeheads.pipeline.options import DetectorOptions, compute_blur_conf
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import check_output_path, check_writable
from edgeheads.utils.progress import ProgressCallback, report_progress
from edgeheads.utils.text import format_count

if TYPE_CHECKING:
    from edgeheads.counting import Zone
    from edgeheads.pipeline.image_files import FileResult
    from edgeheads.video.source import Source

log = logging.getLogger(__name__)


def command(
    sources: Annotated[
        list[str], Argument(help="Image files, directories (searched recursively), globs or HTTP URLs.")
    ],
    format: Annotated[
        Literal["table", "jsonl", "csv", "counts"],
        Option(help="The output format. counts is CSV with one row per image."),
    ] = "table",
    zone: Annotated[list[str] | None, Option(metavar="[NAME=]X,Y,X,Y,...", help="Count heads in a polygon.")] = None,
    exclude: Exclusions = None,
    ca_file: Annotated[Path | None, Option(help="The PEM certificate to trust for HTTPS URLs.")] = None,
    save: Annotated[Path | None, Option(help="Save the images with the heads outlined in this directory.")] = None,
    blur: Annotated[bool, Option("--blur", help="Blur the heads in the saved images instead.")] = False,
    yolo: Annotated[Path | None, Option(help="Write a YOLO dataset to this new directory.")] = None,
    coco: Annotated[Path | None, Option(help="Write COCO labels to this new file.")] = None,
    model: options.Model = str(DetectorOptions.model),
    backend: options.Backend = DetectorOptions.backend,
    precision: options.Precision = DetectorOptions.precision,
    size: options.Size = DetectorOptions.size,
    conf: options.Conf = DetectorOptions.conf,
    tile: options.Tile = "auto",
    threads: options.Threads = DetectorOptions.threads,
) -> None:
    """Detect heads in images. An unreadable file is reported and skipped, and the exit status is then 1.

    \b
    Examples:
      edgeheads detect photo.jpg --save out
      edgeheads detect photos --format csv > heads.csv
      edgeheads detect "photos/**/*.jpg" --save private --blur
      edgeheads detect photos --yolo to-correct
      edgeheads detect http://camera/snapshot.jpg --zone left=0,0,0.5,0,0.5,1,0,1 --format counts
    """
    from edgeheads.cli.progress import show_progress
    from edgeheads.imaging.discovery import find_images
    from edgeheads.imaging.encoding import is_generated_image
    from edgeheads.pipeline.detector import Detector
    from edgeheads.pipeline.image_files import detect_files, get_display_path
    from edgeheads.utils.concurrency import get_default_worker_count

    if blur and not save:
        raise InputError("--blur needs --save, with a directory for the blurred images")
    _check_output_paths(save, yolo, coco)
    urls = [source for source in sources if "://" in source and not os.path.exists(source)]
    if urls and (yolo or coco):
        raise InputError("--yolo and --coco need image files, not URLs: download the images first")
    zones, exclusion_zones = _parse_zones("--zone", zone), _parse_zones("--exclude", exclude)
    failure_count = 0

    def report_failure(message: str) -> None:
        nonlocal failure_count
        failure_count += 1
        log.error("%s", message)

    def print_output(text: str) -> None:
        try:
            print(text, end="")
        except BrokenPipeError:  # as after `| head`; the output files must still be written
            if not (save or yolo or coco):
                raise

    candidates = find_images([source for source in sources if source not in urls], report_failure)
    paths: list[Path | Source] = [path for path in candidates if not (save and is_generated_image(save, path))]
    if candidates and not paths:
        raise InputError(f"{candidates[0]}: an earlier run saved this image in {save}: pass its source image instead")
    paths += _parse_urls(urls, ca_file, report_failure) if urls else []
    if not paths:
        raise Exit(1)
    tile_mode = options.TILE_SETTINGS[tile]
    worker_count = min(threads or get_default_worker_count(), len(paths))
    # One image per core has a higher throughput than intra-operator parallelism.
    inference_threads = 1 if worker_count > 1 else threads
    # Detector validates `backend` and `precision`, which are arbitrary strings here.
    detector = Detector(model, backend, precision, size, conf, tile_mode, inference_threads)  # type: ignore[arg-type]
    blur_conf = None
    if blur:
        blur_conf = compute_blur_conf(detector.conf) if conf is None else detector.conf

    output_format = DETECTION_FORMATS[format]
    print_output(output_format.format_header([item.name for item in zones]))
    results_to_label, image_count, head_count = [], 0, 0
    with show_progress() as on_progress:
        results = detect_files(
            detector, paths, worker_count, save, blur_conf, zones=zones, exclusion_zones=exclusion_zones
        )
        with closing(results):
            for path, result in zip(paths, report_progress(results, len(paths), "Detecting", on_progress), strict=True):
                if isinstance(result, InputError):
                    report_failure(str(result))
                    print_output(output_format.format_failure(str(get_display_path(path)), len(zones)))
                    continue
                print_output(output_format.format_result(result))
                image_count += 1
                head_count += len(result.heads)
                if yolo or coco:
                    results_to_label.append(result)
        if results_to_label:
            _write_labels(results_to_label, yolo, coco, on_progress)
    summary = f"{format_count(head_count, 'head')} in {format_count(image_count, 'image')}"
    summary += f", saved in {save}" if save and image_count else ""
    summary += f"; {format_count(failure_count, 'input')} failed" if failure_count else ""
    log.info("%s", summary)
    if failure_count:
        raise Exit(1)


def _parse_zones(option: str, values: list[str] | None) -> list[Zone]:
    """Validate and name polygons as `track` does."""
    if not values:
        return []
    from edgeheads.counting import Zone
    from edgeheads.service.config import make_config

    camera = {"source": 0, "zones": [parse_geometry(option, value) for value in values]}  # the source is never opened
    return [Zone(zone.points, zone.name) for zone in make_config({"cameras": [camera]}).cameras[0].zones]


def _parse_urls(urls: list[str], ca_file: Path | None, on_error: Callable[[str], None]) -> list[Source]:
    """Return a source for each distinct HTTP or HTTPS URL, and report the others to `on_error`."""
    from edgeheads.video.source import SourceError, configure_source, parse_source

    sources = []
    for url in dict.fromkeys(urls):
        try:
            if not (source := parse_source(url)).is_http:
                raise SourceError(source.display_name, "detect takes only HTTP and HTTPS URLs: use track for video")
            sources.append(configure_source(source, ca_file=ca_file))
        except SourceError as error:
            on_error(str(error))
    return sources


def _check_output_paths(save: Path | None, yolo: Path | None, coco: Path | None) -> None:
    """Reject invalid output paths before any image is processed."""
    from edgeheads.imaging import IMAGE_SUFFIXES

    if save:
        if save.suffix.lower() in IMAGE_SUFFIXES and not save.is_dir():
            raise InputError(f"--save takes a directory, not the image file '{save}'")
        check_writable(save, is_directory=True)
    if yolo:
        check_output_path(yolo, is_directory=True)
    if coco:
        check_output_path(coco, is_directory=False)
    outputs = [(option, path) for option, path in (("--save", save), ("--yolo", yolo), ("--coco", coco)) if path]
    for (inner_option, inner_path), (outer_option, outer_path) in combinations(outputs, 2):
        if inner_path.resolve().is_relative_to(outer_path.resolve()):
            raise InputError(
                f"{inner_option} path '{inner_path}' must not be equal to or inside {outer_option} path '{outer_path}'"
            )


def _write_labels(
    results: list[FileResult], yolo: Path | None, coco: Path | None, on_progress: ProgressCallback
) -> None:
    from edgeheads.labels import Sample
    from edgeheads.labels.writers import write_coco, write_yolo

    samples = [
        Sample(Path(result.path), result.width, result.height, result.heads.xyxy, ignored=result.heads.xyxy[:0])
        for result in results
    ]
    if yolo:
        write_yolo(yolo, samples, on_progress=on_progress)
    if coco:
        write_coco(coco, samples, on_progress=on_progress)
