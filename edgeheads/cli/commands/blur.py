"""`edgeheads blur`."""

from __future__ import annotations

import logging
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from edgeheads.cli import options
from edgeheads.pipeline.options import DetectorOptions
from edgeheads.utils.errors import InputError
from edgeheads.utils.text import format_count

if TYPE_CHECKING:
    from edgeheads import Detector
    from edgeheads.anonymization import BlurOptions

log = logging.getLogger(__name__)


def command(
    source: Annotated[
        str, Argument(metavar="INPUT", help="A video file, an image, a directory of images or a pattern.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", help="An .mp4, .mov or .mkv file; for images, a directory, .jpg or .png.")
    ],
    style: Annotated[Literal["blur", "mosaic", "solid"], Option(help="How heads are hidden.")] = "blur",
    margin: Annotated[float, Option(help="Enlarge each head by this fraction of its size on each side.")] = 0.25,
    keep: Annotated[
        list[int] | None, Option(metavar="ID", help="Leave this track visible; --review shows the IDs. Repeatable.")
    ] = None,
    add: Annotated[
        Path | None,
        Option(metavar="FILE", help='Also blur these: [{"box": [left, top, right, bottom], "start": 1, "end": 2.5}].'),
    ] = None,
    review: Annotated[
        Path | None, Option(metavar="FILE", help="Write an HTML page of the least certain moments and the tracks.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(help="nano, small, a model directory or an ONNX file. Repeatable.  [default: small and nano]"),
    ] = None,
    conf: Annotated[float | None, Option(help="The minimum score to blur.  [default: half the model's]")] = None,
    backend: options.Backend = DetectorOptions.backend,
    precision: options.Precision = DetectorOptions.precision,
    size: options.Size = DetectorOptions.size,
    tile: options.Tile = "auto",
    threads: options.Threads = DetectorOptions.threads,
) -> None:
    """Blur the heads in a video or in images. Sound and timing are kept, and metadata such as location is dropped.

    A head that no model detects stays visible, so review the output before you publish it.

    \b
    Examples:
      edgeheads blur samples/pedestrians.mp4 -o safe.mp4 --review review.html
      edgeheads blur interview.mov -o safe.mp4 --keep 1 --add boxes.json
      edgeheads blur photos -o private --style solid
    """
    from edgeheads import Detector
    from edgeheads.anonymization import BlurOptions, read_added_boxes
    from edgeheads.imaging import IMAGE_SUFFIXES
    from edgeheads.model.artifacts import BUNDLED_MODELS

    if "://" in source and not Path(source).exists():
        raise InputError("blur reads files: for a camera or a URL, use `edgeheads track SOURCE --blur --save FILE`")
    blur_options = BlurOptions(style, margin, conf, keep or (), read_added_boxes(add) if add else (), review, threads)
    is_video = Path(source).is_file() and Path(source).suffix.lower() not in IMAGE_SUFFIXES
    # One frame per core has a higher throughput than intra-operator parallelism.
    inference_threads = threads if Path(source).is_file() and not is_video else 1
    detectors = [
        # Detector validates `backend` and `precision`, which are arbitrary strings here.
        Detector(name, backend, precision, size, None, options.TILE_SETTINGS[tile], inference_threads)  # type: ignore[arg-type]
        for name in model or reversed(BUNDLED_MODELS)  # the most accurate one first
    ]
    is_complete = (_blur_video if is_video else _blur_images)(detectors, source, output, blur_options)
    if review and review.exists():
        log.info("open %s in a browser to review the result", review)
    if not is_complete:
        raise Exit(1)


def _blur_video(detectors: list[Detector], source: str, output: Path, blur_options: BlurOptions) -> bool:
    from edgeheads.anonymization import blur_recording
    from edgeheads.cli.progress import show_progress

    with show_progress() as on_progress:
        result = blur_recording(detectors, Path(source), output, blur_options, on_progress=on_progress)
    frames, tracks = format_count(result.frame_count, "frame"), format_count(result.track_count, "track")
    log.info("%s with %s, saved in %s", frames, tracks, output)
    if result.damage:
        log.error("%s: %s", source, result.damage)
    return not result.damage


def _blur_images(detectors: list[Detector], source: str, output: Path, blur_options: BlurOptions) -> bool:
    from edgeheads.anonymization import blur_images
    from edgeheads.cli.progress import show_progress
    from edgeheads.imaging.discovery import find_images
    from edgeheads.imaging.encoding import is_generated_image
    from edgeheads.utils.progress import report_progress

    errors: list[str] = []
    paths = [path for path in find_images([source], errors.append) if not is_generated_image(output, path)]
    if not paths:
        raise InputError(errors[0] if errors else f"{source}: contains only the outputs of an earlier run")
    saved_count = 0
    with show_progress() as on_progress, closing(blur_images(detectors, paths, output, blur_options)) as results:
        for result in report_progress(results, len(paths), "Blurring", on_progress):
            if isinstance(result, InputError):
                errors.append(str(result))
            else:
                saved_count += 1
    for message in errors:
        log.error("%s", message)
    log.info("%s saved in %s", format_count(saved_count, "image"), output)
    return not errors
