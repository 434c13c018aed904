"""`audit_recording`: counts a recording in one pass, and writes the page and the counted crossings."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryFile

from numpy.typing import ArrayLike

from edgeheads.audit.evidence import EvidenceRecorder
from edgeheads.audit.page import PageImages, describe_crossings, is_audit_page, write_page
from edgeheads.audit.previews import PreviewRecorder
from edgeheads.audit.slit_scan import SlitScanRecorder, compute_tile_seconds
from edgeheads.audit.spool import ImageSpool
from edgeheads.audit.truth import score_lines, split_truth
from edgeheads.counting import LineCounter, Zone
from edgeheads.evaluation.crossings import TOLERANCE_SECONDS, CrossingScore, Direction, LineCrossing, format_crossings
from edgeheads.pipeline.frame_processor import DetectorProtocol
from edgeheads.pipeline.options import StreamOptions
from edgeheads.pipeline.stream import Stream
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import back_up_file, check_output_path, check_writable, staging_directory
from edgeheads.utils.progress import ProgressCallback, report_progress
from edgeheads.utils.text import escape_csv_cell, format_count
from edgeheads.video.source import Source, SourceError, SourceLike, parse_source

log = logging.getLogger(__name__)

PAGE_NAME = "audit.html"
COUNTED_NAME = "counted.csv"  # not crossings.csv, which is the user's truth


@dataclass(frozen=True)
class AuditResult:
    """The outcome of `audit_recording`.

    Attributes:
        page_path: The HTML page.
        counted_path: The counted crossings, in the format of a truth file.
        crossings: The counted crossings, in order of time.
        scores: The score of each line name and direction. Without truth, only `counted_count` is meaningful.
    """

    page_path: Path
    counted_path: Path
    crossings: list[LineCrossing]
    scores: dict[tuple[str, Direction], CrossingScore]


@dataclass(frozen=True)
class _Recording:
    """The result of one pass. `error` is the damage that ended it early, if any."""

    crossings: list[LineCrossing]
    width: int
    height: int
    duration: float
    tile_seconds: int
    error: SourceError | None


def audit_recording(
    detector: DetectorProtocol,
    source: SourceLike | Source,
    lines: Sequence[LineCounter],
    output_directory: str | os.PathLike[str],
    *,
    truth: Sequence[LineCrossing] | None = None,
    exclude: Iterable[Zone | ArrayLike] = (),
    options: StreamOptions = StreamOptions(),  # noqa: B008 (it is immutable)
    on_progress: ProgressCallback | None = None,
) -> AuditResult:
    """Count a recording, and write `audit.html` and `counted.csv`.

    Args:
        detector: The detector.
        source: A video file, a directory of frames, or an iterable of images.
        lines: The lines, with distinct names. They are copied, so their totals do not change.
        output_directory: It may hold other files. An earlier audit is replaced, and its `counted.csv` is kept under
            another name if it was edited.
        truth: The true crossings. Those of other lines are not scored.
        exclude: Polygons or zones in which heads are ignored.
        options: The stream's options.
        on_progress: Called after each frame. The total is 0 if the recording declares no frame count.

    Raises:
        InputError: An argument is invalid, `source` is a live camera, or `audit.html` exists and is not an audit. For
            a damaged recording, it is raised after the audit of the readable frames has been written.
    """
    line_names = [line.name for line in lines]
    if not lines or len(set(line_names)) < len(lines):
        raise InputError(f"lines must be one or more lines with distinct names, not {line_names}")
    if not options.temporal:
        raise InputError("lines need track IDs, so options.temporal must be true")
    audited_truth, other_truth = split_truth(truth or (), line_names)
    output_directory = Path(output_directory)
    page_path, counted_path = output_directory / PAGE_NAME, output_directory / COUNTED_NAME
    check_output_path(page_path, is_directory=False, is_own_output=is_audit_page)
    check_writable(counted_path, is_directory=False)
    source = parse_source(source)
    if not source.is_http:  # an HTTP URL may be a recording, which is known only once it is open
        _require_recording(source)

    with ExitStack() as stack:
        stream = stack.enter_context(Stream(detector, source, **asdict(options), exclude=exclude))
        _require_recording(stream.source)
        # The spools are on the output's disk, because the system's temporary directory may be in memory.
        output_directory.mkdir(parents=True, exist_ok=True)
        files = [stack.enter_context(TemporaryFile(dir=output_directory)) for _ in PageImages._fields]
        images = PageImages(*map(ImageSpool, files))
        recording = _record_stream(stream, deepcopy(lines), images, on_progress)
        summary = {
            "source": Path(source.display_name).name if source.kind in ("file", "directory") else source.name,
            "width": recording.width,
            "height": recording.height,
            "duration": recording.duration,
            "tileSeconds": recording.tile_seconds,
            "damage": recording.error and recording.error.reason,
            "lines": [
                {"name": line.name, "csvName": escape_csv_cell(line.name), "points": line.points.tolist()}
                for line in lines
            ],
            "hasTruth": truth is not None,
            "otherTruth": [(time, escape_csv_cell(name), direction) for time, name, direction in other_truth],
            **describe_crossings(recording.crossings, audited_truth),
        }
        counted_csv = format_crossings(recording.crossings).encode()
        with staging_directory(output_directory) as directory:
            write_page(directory / PAGE_NAME, summary, images, counted_csv)
            (directory / COUNTED_NAME).write_bytes(counted_csv)
            if counted_path.is_file() and not is_audit_page(page_path, counted_path.read_bytes()):
                back_up_file(counted_path)

    if recording.error:
        log.warning("%s covers only the first %.1f s", page_path, recording.duration)
        raise recording.error
    if late_count := sum(crossing.time > recording.duration + TOLERANCE_SECONDS for crossing in audited_truth):
        late_crossings = format_count(late_count, "true crossing")
        log.warning("scored as missed: %s after the recording's end at %.1f s", late_crossings, recording.duration)
    scores = score_lines(recording.crossings, audited_truth, line_names)
    return AuditResult(page_path, counted_path, recording.crossings, scores)


def _require_recording(source: Source) -> None:
    if not source.recorded:
        raise InputError(
            f"{source.display_name}: an audit needs a recording, not a live camera: record a clip, and audit that"
        )


def _record_stream(
    stream: Stream, lines: Sequence[LineCounter], images: PageImages, on_progress: ProgressCallback | None
) -> _Recording:
    tile_seconds = compute_tile_seconds(stream.fps)
    evidence, previews = EvidenceRecorder(lines, images.evidence), PreviewRecorder(images.previews)
    slit_scans = [SlitScanRecorder(line.name, line.points, tile_seconds, images.tiles) for line in lines]
    frame, damage = None, None
    try:
        for frame in report_progress(stream, stream.frame_count or 0, "Counting", on_progress):
            evidence.update(frame)
            previews.update(frame)
            for slit_scan in slit_scans:
                slit_scan.update(frame)
    except SourceError as error:
        damage = error
    if frame is None:
        raise damage or SourceError(stream.source.display_name, "it has no frames")
    evidence.flush()
    for slit_scan in slit_scans:
        slit_scan.flush()
    height, width = frame.image.shape[:2]
    return _Recording(evidence.crossings, width, height, round(frame.time + 1 / stream.fps, 2), tile_seconds, damage)
