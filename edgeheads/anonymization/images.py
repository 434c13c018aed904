"""Anonymization of image files."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

from edgeheads.anonymization.added_boxes import check_added_boxes
from edgeheads.anonymization.detection import detect_heads
from edgeheads.anonymization.options import BlurOptions
from edgeheads.anonymization.review import ReviewPage, check_review_path
from edgeheads.imaging import IMAGE_SUFFIXES, read_image
from edgeheads.imaging.encoding import plan_output_paths, write_image
from edgeheads.pipeline.frame_processor import DetectorProtocol
from edgeheads.utils.concurrency import get_default_worker_count, map_ordered
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import back_up_file, check_writable
from edgeheads.video.encoder import CONTAINER_FORMATS

_OUTPUT_SUFFIXES = (".jpg", ".jpeg", ".png")


def blur_images(
    detectors: Sequence[DetectorProtocol], paths: Sequence[Path], output: Path, options: BlurOptions | None = None
) -> Generator[Path | InputError, None, None]:
    """Write a copy of each image with its heads blurred, and without its metadata.

    Args:
        detectors: The detections of all are blurred.
        paths: At least one image file.
        output: A directory, which receives `NAME.blurred.jpg` or `.png`. For one image, it may be a JPEG or PNG file;
            an existing one is renamed first.
        options: None selects the defaults.

    Yields:
        The output path or the error of each image, in order. The review page is written after the last.

    Raises:
        InputError: If an output path is invalid, or `options` has `keep_ids`.
        OSError: If an output cannot be written.
    """
    options = options or BlurOptions()
    if options.keep_ids:
        raise InputError("only a video has tracks to keep, and the input is images")
    check_review_path(options.review_path)
    is_file_output = output.suffix.lower() in {*IMAGE_SUFFIXES, *CONTAINER_FORMATS} and not output.is_dir()
    if is_file_output and (len(paths) > 1 or output.suffix.lower() not in _OUTPUT_SUFFIXES):
        raise InputError(f"{output}: the output must be a directory, or for one image a .jpg or .png file")
    check_writable(output, is_directory=not is_file_output)
    if is_file_output and output.exists() and output.samefile(paths[0]):
        raise InputError(f"{output}: the output would overwrite the input")
    output_paths = [output] if is_file_output else plan_output_paths(paths, output, "blurred")

    def process_file(job: tuple[Path, Path]) -> Path | InputError:
        path, output_path = job
        try:
            image = read_image(path).copy()
            check_added_boxes(options.added_boxes, image.shape[1::-1])
            result = detect_heads(detectors, image, options.conf)
            blurred_boxes = options.blur_image(image, result.heads.xyxy)
            if is_file_output:
                back_up_file(output_path)
            write_image(output_path, image, path)
        except InputError as error:
            return error
        review.add_image(image, str(path), result.candidates, blurred_boxes)
        return output_path

    jobs, worker_count = zip(paths, output_paths, strict=True), options.threads or get_default_worker_count()
    with closing(ReviewPage(options.review_path, output.name)) as review:
        yield from map_ordered(process_file, jobs, worker_count)
        review.write_page()
