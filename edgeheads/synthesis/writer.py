"""Writing synthetic datasets and clips, on all cores."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from edgeheads.environment.opencv import cv2
from edgeheads.evaluation.crossings import format_crossings
from edgeheads.imaging.encoding import encode_jpeg
from edgeheads.labels import Sample
from edgeheads.labels.writers import write_coco
from edgeheads.ops.boxes import xyxy_to_xywh
from edgeheads.synthesis.clips import SCENARIOS, derive_door_crossings, synthesize_clip
from edgeheads.synthesis.images import IMAGE_SIZE, synthesize_image
from edgeheads.synthesis.textures import TextureLibrary, create_texture_library
from edgeheads.utils.concurrency import count_usable_cores
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import check_output_path, staging_directory
from edgeheads.utils.progress import ProgressCallback, report_progress
from edgeheads.video import VideoWriter

_VALIDATION_INTERVAL, _MAX_VALIDATION_COUNT = 20, 200
_JPEG_QUALITY_RANGE = (35, 95)
_IMAGE_STREAM, _CLIP_STREAM = range(2)  # independent random streams of one seed

_worker_textures: TextureLibrary  # set in worker processes only


@dataclass(frozen=True)
class SynthesisConfig:
    """What to generate. The same values and textures give the same files, on any number of cores."""

    image_count: int = 0
    clip_count: int = 0
    clip_seconds: float = 20.0
    fps: float = 15.0
    seed: int = 0

    def __post_init__(self) -> None:
        limits = {"image_count": (0, 10**6), "clip_count": (0, 10**4), "clip_seconds": (1, 3600), "fps": (1, 120)}
        for name, (low, high) in {**limits, "seed": (0, 2**63)}.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from {low} to {high}, got {getattr(self, name)}")


def write_synthetic_data(
    output_directory: Path,
    config: SynthesisConfig,
    texture_samples: Sequence[Sample] = (),
    *,
    on_progress: ProgressCallback | None = None,
) -> None:
    """Write a COCO dataset (`images/`, `train.json`, `val.json`) and `clips/` into a new or empty directory.

    Each clip's directory has `video.mp4`, head tracks in `gt.txt` (MOT16 columns) and `crossings.csv`.

    Args:
        texture_samples: Labeled photographs for `create_texture_library`.
    """
    check_output_path(output_directory, is_directory=True)
    textures = create_texture_library(texture_samples)
    pool = ProcessPoolExecutor(count_usable_cores(), initializer=_initialize_worker, initargs=(textures,))
    with staging_directory(output_directory) as staging:
        try:
            results = pool.map(partial(_write_image, staging, config), range(config.image_count), chunksize=16)
            samples = list(report_progress(results, config.image_count, "Rendering images", on_progress))
            clips = pool.map(partial(_write_clip, staging, config), range(config.clip_count))
            list(report_progress(clips, config.clip_count, "Rendering clips", on_progress))
        finally:
            pool.shutdown(cancel_futures=True)
        validation_count = min(len(samples) // _VALIDATION_INTERVAL, _MAX_VALIDATION_COUNT)
        for split, selected in (("val", samples[:validation_count]), ("train", samples[validation_count:])):
            if selected:
                write_coco(staging / f"{split}.json", selected)


def _initialize_worker(textures: TextureLibrary) -> None:
    global _worker_textures
    _worker_textures = textures
    cv2.setNumThreads(0)


def _write_image(output_directory: Path, config: SynthesisConfig, index: int) -> Sample:
    rng = np.random.default_rng([config.seed, _IMAGE_STREAM, index])
    image, boxes, ignored = synthesize_image(rng, _worker_textures)
    path = output_directory / "images" / f"{index:06d}.jpg"
    path.parent.mkdir(exist_ok=True)
    quality = int(rng.integers(*_JPEG_QUALITY_RANGE))
    path.write_bytes(encode_jpeg(image, quality))
    return Sample(path, *IMAGE_SIZE, boxes, ignored)


def _write_clip(output_directory: Path, config: SynthesisConfig, index: int) -> None:
    rng, scenario = np.random.default_rng([config.seed, _CLIP_STREAM, index]), SCENARIOS[index % len(SCENARIOS)]
    directory = output_directory / "clips" / f"{index:03d}-{scenario}"
    directory.mkdir(parents=True)
    labels, no_image = [], np.empty((0, 0, 3), np.uint8)
    with VideoWriter(directory / "video.mp4", config.fps) as writer:
        for frame in synthesize_clip(rng, _worker_textures, scenario, config.clip_seconds, config.fps):
            writer.write(frame.image, frame.time)
            labels.append(frame._replace(image=no_image))
    rows = [
        (number, track_id, *box, is_clear, 1, round(visibility, 2))
        for number, frame in enumerate(labels, 1)
        for track_id, box, is_clear, visibility in zip(
            frame.track_ids, xyxy_to_xywh(frame.boxes), frame.is_clear, frame.visibility, strict=True
        )
    ]
    np.savetxt(directory / "gt.txt", rows, "%g", ",")
    (directory / "crossings.csv").write_text(format_crossings(derive_door_crossings(labels)), "utf-8")
