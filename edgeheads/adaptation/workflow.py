"""`adapt_model`: from a recording or a camera to a model directory, with audits before and after."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from edgeheads.adaptation.config import AdaptationConfig
from edgeheads.adaptation.fine_tuning import configure_user_datasets, fine_tune_model
from edgeheads.adaptation.head_size import select_input_size
from edgeheads.adaptation.pseudo_labels import label_sequences
from edgeheads.adaptation.recording import read_frames, record_camera, start_reader
from edgeheads.adaptation.segments import StoredFrame, sample_sequences
from edgeheads.audit import AuditResult, audit_recording
from edgeheads.audit.truth import split_truth
from edgeheads.counting import LineCounter
from edgeheads.evaluation.crossings import LineCrossing
from edgeheads.imaging import read_image_size
from edgeheads.labels import load_labels
from edgeheads.model.artifacts import resolve_model_directory
from edgeheads.pipeline.detector import Detector
from edgeheads.pipeline.options import StreamOptions
from edgeheads.training.config import TrainingConfig
from edgeheads.training.dataset import load_datasets
from edgeheads.training.device import select_device
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import check_output_path
from edgeheads.utils.progress import ProgressCallback, report_progress
from edgeheads.utils.sampling import select_evenly
from edgeheads.video.source import Source, SourceLike, parse_source

RECORDING_NAME = "recording.mp4"
AUDIT_DIRECTORY_NAMES = ("audit-before", "audit-after")
MIN_HEAD_COUNT = 50  # boxes in all frames; with fewer, the model would learn that this camera shows no heads
_SEGMENTS_PER_MINUTE, _MIN_SEGMENT_COUNT, _MAX_SEGMENT_COUNT = 4, 4, 200
_SIZE_PROBE_FRAME_COUNT, _SIZE_PROBE_CONF_RATIO = 32, 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AdaptationResult:
    """The adapted model's input `size` in pixels, and the audits of the initial and the adapted model."""

    size: int
    before: AuditResult
    after: AuditResult


def adapt_model(
    source: SourceLike | Source,
    output_directory: Path,
    config: AdaptationConfig | None = None,
    *,
    lines: Sequence[LineCounter] = (),
    truth: Sequence[LineCrossing] | None = None,
    on_progress: ProgressCallback | None = None,
) -> AdaptationResult:
    """Fine-tune a model to one camera without labels. The result inherits the terms of the initial model.

    Args:
        source: A video file, a directory of frames, or a live camera.
        output_directory: A new or empty directory. It receives the model, both audits and a camera's recording. After
            a failure it holds no partial model, and the recording stays.
        config: The settings. None selects the defaults.
        lines: The lines to audit. The default is the horizontal and the vertical center line.
        truth: The true crossings of `lines`. They only score the audits, and do not affect the model.
        on_progress: Receives the progress of each phase.

    Raises:
        InputError: An argument is invalid, the source cannot be read, or the initial model finds too few heads in it.
        UnavailableError: The requested device is missing.
        EdgeheadsError: Training diverged, or an export check failed.
    """
    config, source = config or AdaptationConfig(), parse_source(source)
    _validate_inputs(source, config, lines, truth)
    check_output_path(output_directory, is_directory=True)
    detector = Detector(config.model)
    source = _ensure_recording(source, output_directory, config, on_progress)
    output_directory.mkdir(parents=True, exist_ok=True)
    # The work directory is on the output's disk, because the system's temporary directory may be in memory.
    with TemporaryDirectory(".partial", ".", output_directory) as work_directory:
        sequences = _sample_recording(source, Path(work_directory), config, detector.size, on_progress)
        detector.size = size = config.size or _probe_input_size(detector, sequences)
        samples = label_sequences(detector, sequences, on_progress)
        if (head_count := sum(len(sample.boxes) for sample in samples)) < MIN_HEAD_COUNT:
            raise InputError(
                f"{source.display_name}: found {head_count} confident head boxes in {len(samples)} sampled frames, "
                f"expected at least {MIN_HEAD_COUNT}: use a recording in which more people pass"
            )
        log.info("training on %d frames with %d model-labeled heads", len(samples), head_count)
        fine_tune_model(detector, samples, config, Path(work_directory), output_directory, on_progress)

    lines = lines or [
        LineCounter((0, 0.5), (1, 0.5), name="horizontal"),
        LineCounter((0.5, 0), (0.5, 1), name="vertical"),
    ]
    before, after = (
        audit_recording(
            Detector(model),
            source,
            lines,
            output_directory / name,
            truth=truth,
            options=StreamOptions(fps=config.fps),
            on_progress=on_progress,
        )
        for model, name in zip((config.model, str(output_directory.absolute())), AUDIT_DIRECTORY_NAMES, strict=True)
    )
    return AdaptationResult(size, before, after)


def _validate_inputs(
    source: Source, config: AdaptationConfig, lines: Sequence[LineCounter], truth: Sequence[LineCrossing] | None
) -> None:
    """Raise now for what would otherwise fail after minutes of recording or training."""
    if source.kind == "images":
        raise InputError("source is read several times, so it must be a file, a directory or a camera, not an iterable")
    if truth is not None:
        if not lines:
            raise InputError("truth requires the lines that it refers to, as in --line door=0,0.5,1,0.5")
        if config.record_minutes:
            raise InputError("truth cannot describe a recording that is yet to be made: omit --truth")
        split_truth(truth, [line.name for line in lines])
    resolve_model_directory(config.model)
    select_device(config.device)
    for dataset in configure_user_datasets(config.datasets):
        if dataset.is_supervised:
            load_labels(dataset.path, "train")  # unlike `load_datasets`, it accepts a dataset without heads
        else:
            load_datasets([dataset])


def _ensure_recording(
    source: Source, output_directory: Path, config: AdaptationConfig, on_progress: ProgressCallback | None
) -> Source:
    """Return `source` if it is a recording. Otherwise record it, and return that file."""
    with start_reader(source, config.fps) as reader:  # whether an HTTP URL is a recording is known only once it is open
        if reader.source.recorded == bool(config.record_minutes):
            cause = (
                "this is a recording, and --record-minutes applies only to a live camera"
                if reader.source.recorded
                else "this is a live camera: give the time to record it, as in --record-minutes 10"
            )
            raise InputError(f"{source.display_name}: {cause}")
        if not config.record_minutes:
            return source
        output_directory.mkdir(parents=True, exist_ok=True)
        path = output_directory / RECORDING_NAME
        log.info("recording %g minutes to %s", config.record_minutes, path)
        record_camera(reader, path, 60 * config.record_minutes, on_progress)
    return parse_source(path)


def _sample_recording(
    source: Source, directory: Path, config: AdaptationConfig, model_size: int, on_progress: ProgressCallback | None
) -> list[list[StoredFrame]]:
    segment_count = min(_MAX_SEGMENT_COUNT, max(_MIN_SEGMENT_COUNT, round(_SEGMENTS_PER_MINUTE * config.minutes)))
    max_side = round(TrainingConfig.cache_scale * (config.size or model_size))
    with start_reader(source, config.fps) as reader:
        frames = report_progress(read_frames(reader), reader.frame_count or 0, "Sampling frames", on_progress)
        return sample_sequences(frames, directory, segment_count, max_side)


def _probe_input_size(detector: Detector, sequences: Sequence[Sequence[StoredFrame]]) -> int:
    paths = select_evenly([frame.path for sequence in sequences for frame in sequence], _SIZE_PROBE_FRAME_COUNT)
    detections = detector(paths, detector.conf * _SIZE_PROBE_CONF_RATIO)
    return select_input_size(detections, max(read_image_size(paths[0])), detector.size)
