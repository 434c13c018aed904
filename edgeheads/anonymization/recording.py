"""Anonymization of a video file in two passes: the first detects and tracks, and the second blurs and encodes."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, count
from pathlib import Path
from typing import IO

from edgeheads.anonymization.added_boxes import check_added_boxes
from edgeheads.anonymization.analysis import FrameRecord, analyze_frames
from edgeheads.anonymization.options import BlurOptions
from edgeheads.anonymization.planning import plan_regions
from edgeheads.anonymization.review import ReviewPage, check_review_path
from edgeheads.pipeline.frame_processor import DetectorProtocol
from edgeheads.structures.frame import DecodedFrame
from edgeheads.utils.concurrency import get_default_worker_count
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import back_up_file, check_writable, staging_directory
from edgeheads.utils.progress import ProgressCallback, report_progress
from edgeheads.video.audio import AudioTransfer
from edgeheads.video.av_decoder import PyAVDecoder
from edgeheads.video.av_input import open_container
from edgeheads.video.encoder import VideoEncoder
from edgeheads.video.source import Source, parse_source

OUTPUT_SUFFIXES = (".mp4", ".mov", ".mkv")  # AVI cannot hold a variable frame rate
_TIME_BASE = Fraction(1, 90_000)
_MIN_FRAME_INTERVAL = 90  # in `_TIME_BASE`: the 1 ms resolution of Matroska


@dataclass(frozen=True)
class BlurResult:
    """The summary of an anonymized recording.

    Attributes:
        frame_count: The number of frames written.
        track_count: The number of confirmed tracks, whose IDs start at 1.
        damage: Why some of the input could not be decoded, or None. The output holds the readable frames.
    """

    frame_count: int
    track_count: int
    damage: str | None


def blur_recording(
    detectors: Sequence[DetectorProtocol],
    input_path: Path,
    output_path: Path,
    options: BlurOptions | None = None,
    *,
    on_progress: ProgressCallback | None = None,
) -> BlurResult:
    """Write an H.264 copy of a video with its heads blurred. It has the input's audio and timing, and no metadata.

    Args:
        detectors: The detections of all are blurred, and those of the first are tracked.
        input_path: The video file.
        output_path: An `.mp4`, `.mov` or `.mkv` file. It appears once complete. An existing file is renamed first.
        options: None selects the defaults.
        on_progress: Called after each frame of each pass.

    Raises:
        InputError: If the input cannot be decoded, an output path is invalid, or a kept ID or an added box matches
            nothing. Nothing is written then.
        OSError: If an output cannot be written.
    """
    options = options or BlurOptions()
    source = parse_source(input_path)
    if not input_path.is_file():
        raise InputError(f"{input_path}: the input must be a regular file, because it is read twice")
    if output_path.suffix.lower() not in OUTPUT_SUFFIXES:
        raise InputError(f"{output_path}: the output of a video must end in one of {', '.join(OUTPUT_SUFFIXES)}")
    check_writable(output_path, is_directory=False)
    if output_path.exists() and output_path.samefile(input_path):
        raise InputError(f"{output_path}: the output would overwrite the input")
    check_review_path(options.review_path)

    # The spool is beside the output, because the system's temporary directory may be in memory.
    with staging_directory(output_path.parent) as directory, tempfile.TemporaryFile(dir=directory) as spool:
        result = _analyze_recording(detectors, source, spool, options, on_progress)
        spool.seek(0)
        records = (pickle.load(spool) for _ in range(result.frame_count))
        with closing(ReviewPage(options.review_path, input_path.name)) as review:
            tracked_records = report_progress(records, result.frame_count, "Blurring", on_progress)
            _render_recording(source, tracked_records, directory / output_path.name, options, review)
            review.write_page()
        back_up_file(output_path)
    return result


def _decode_frames(decoder: PyAVDecoder) -> Iterator[DecodedFrame]:
    first_time = decoder.presentation_time
    for index in count():
        if (image := decoder.read()) is None:
            return
        yield DecodedFrame(image, index, decoder.presentation_time - first_time)


def _analyze_recording(
    detectors: Sequence[DetectorProtocol],
    source: Source,
    spool: IO[bytes],
    options: BlurOptions,
    on_progress: ProgressCallback | None,
) -> BlurResult:
    track_count, worker_count = 0, options.threads or get_default_worker_count()
    with (
        closing(PyAVDecoder(source)) as decoder,
        closing(analyze_frames(detectors, _decode_frames(decoder), options.conf, worker_count)) as records,
    ):
        for record in report_progress(records, decoder.frame_count or 0, "Detecting", on_progress):
            if record.frame_index == 0:
                check_added_boxes(options.added_boxes, record.frame_size)
                frame_size = record.frame_size
            pickle.dump(record, spool)
            track_count = int(record.tracks.ids.max(initial=track_count))
    check_added_boxes(options.added_boxes, frame_size, record.time)
    for track_id in options.keep_ids:
        if not 1 <= track_id <= track_count:
            raise InputError(f"there is no track {track_id} to keep: the video has {track_count}, numbered from 1")
    return BlurResult(record.frame_index + 1, track_count, decoder.damage)


def _render_recording(
    source: Source, records: Iterable[FrameRecord], path: Path, options: BlurOptions, review: ReviewPage
) -> None:
    with closing(PyAVDecoder(source)) as decoder, open_container(source) as audio_source:
        first_time, fps = decoder.presentation_time, Fraction(decoder.fps).limit_denominator(1001)
        # The records come first, so that a file that has grown since the first pass adds no unexamined frame.
        frames = zip(plan_regions(records, options.keep_ids), _decode_frames(decoder), strict=False)
        first_frame = next(frames)
        frame_size = first_frame[1].image.shape[1::-1]
        encoder = VideoEncoder(
            path, frame_size, fps, _TIME_BASE, is_incremental=False, thread_count=options.threads or 0
        )
        with closing(encoder), encoder.translate_errors():
            audio = AudioTransfer(audio_source, encoder.container, first_time)
            pts = -_MIN_FRAME_INTERVAL
            for (record, regions), decoded in chain([first_frame], frames):
                blurred_boxes = options.blur_image(decoded.image, regions, record.time)
                review.add_frame(decoded.image, record, blurred_boxes)
                output_time = record.time + first_time - audio.time_origin
                pts = max(round(output_time / _TIME_BASE), pts + _MIN_FRAME_INTERVAL)
                encoder.encode_image(decoded.image, pts)
                audio.write_until(output_time)
            audio.write_until()
