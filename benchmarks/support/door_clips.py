"""Clips with true line crossings, their variants, and the product's counts on them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from edgeheads import Detections, Detector, Frame, LineCounter
from edgeheads.evaluation.crossings import (
    CrossingScore,
    LineCrossing,
    derive_crossings,
    read_crossings,
    score_crossings,
)
from edgeheads.pipeline.frame_processor import FrameProcessor
from edgeheads.structures.frame import DecodedFrame
from edgeheads.temporal import TrackerConfig
from support.mot_clips import GroundTruth, decode_video, load_ground_truth

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Variant = Literal["original", "5 fps", "mirrored", "backward"]
VARIANTS: tuple[Variant, ...] = ("original", "5 fps", "mirrored", "backward")
TRUTH_DIRECTORY = Path(__file__).parents[1] / "truth"
MAIN_LINE = "door"
HELD_OUT_CLIPS = ("bus-front", "low-ceiling", "mot16-11")  # not used to tune the tracker
_DOOR_HEIGHTS = {"pamela-boarding": 0.4}  # fractions of the frame; 0.5 for other clips
_DERIVED_POSITIONS = (0.3, 0.4, 0.5, 0.6, 0.7)
_HEAD_MARGIN, _BODY_MARGIN = 0.02, 0.01  # fractions of the frame's width


@dataclass(frozen=True)
class Clip:
    """Decoded frames, with the true crossings of named lines.

    Attributes:
        lines: (2, 2) endpoints by name, as fractions of the frame.
        main_lines: The names of the lines that the clip's truth was made for. The others are derived from tracks.
        tracks: The true boxes of each frame, if the clip has them.
    """

    name: str
    images: Sequence[np.ndarray] = field(repr=False)
    fps: float
    lines: Mapping[str, np.ndarray]
    main_lines: frozenset[str]
    truth: Sequence[LineCrossing]
    tracks: Sequence[GroundTruth] | None = field(repr=False)


class CachingDetector:
    """Detects each image once for each input size, so that tracker settings can be compared quickly."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._results: dict[tuple[int, int | None], tuple[np.ndarray, Detections]] = {}

    def __getattr__(self, name: str) -> object:
        return getattr(self._detector, name)

    def __call__(self, image: np.ndarray, conf: float | None = None, *, size: int | None = None) -> Detections:
        key = id(image), size
        if key not in self._results:  # holding the image keeps its id unique
            self._results[key] = image, self._detector(image, conf, size=size)
        return self._results[key][1]


def load_door_clips(directory: Path) -> Iterator[Clip]:
    """Yield each NAME/video.mp4 that has crossings: beside it for a horizontal line, or in `TRUTH_DIRECTORY`."""
    labeled_lines = tomllib.loads((TRUTH_DIRECTORY / "lines.toml").read_text())
    for path in sorted(directory.glob("*/video.mp4")):
        name, height = path.parent.name, _DOOR_HEIGHTS.get(path.parent.name, 0.5)
        if name in labeled_lines:
            lines, truth_path = labeled_lines[name], TRUTH_DIRECTORY / name / "crossings.csv"
        else:
            lines, truth_path = {MAIN_LINE: [(0, height), (1, height)]}, path.with_name("crossings.csv")
        other_lines = {f"y={y}": [(0, y), (1, y)] for y in _DERIVED_POSITIONS if y != height}
        yield _load_clip(path, lines, read_crossings(truth_path), other_lines, _HEAD_MARGIN)


def load_oblique_clips(directory: Path) -> Iterator[Clip]:
    """Yield each NAME/video.mp4 with body boxes. Lines are vertical, where a body's center is below its head's."""
    for path in sorted(directory.glob("*/video.mp4")):
        lines = {f"x={x}": [(x, 0), (x, 1)] for x in _DERIVED_POSITIONS}
        yield replace(_load_clip(path, {}, [], lines, _BODY_MARGIN), main_lines=frozenset({"x=0.5"}))


def create_variant(clip: Clip, variant: Variant) -> Clip:
    """Return `clip` at about 5 fps, mirrored, or played backward, with its truth changed to match."""
    if variant == "5 fps":
        step = max(round(clip.fps / 5), 1)
        return replace(
            clip, images=clip.images[::step], fps=clip.fps / step, tracks=clip.tracks and clip.tracks[::step]
        )
    if variant == "mirrored":  # swapping the endpoints keeps the meaning of "in"
        lines = {name: (1, 0) + points[::-1] * (-1, 1) for name, points in clip.lines.items()}
        return replace(clip, images=[image[:, ::-1].copy() for image in clip.images], lines=lines, tracks=None)
    if variant == "backward":
        end_time = (len(clip.images) - 1) / clip.fps
        truth = [LineCrossing(end_time - time, line, "in" if way == "out" else "out") for time, line, way in clip.truth]
        return replace(clip, images=clip.images[::-1], truth=truth, tracks=clip.tracks and clip.tracks[::-1])
    return clip


def track_clip(clip: Clip, detector: Detector | CachingDetector, config: TrackerConfig | None = None) -> list[Frame]:
    """Return the frames that `Detector.stream` yields with default options."""
    processor = FrameProcessor(detector, tracker_config=config)
    decoded_frames = (DecodedFrame(image, index, index / clip.fps) for index, image in enumerate(clip.images))
    return [frame for decoded in decoded_frames for frame in processor.process(decoded)]


def count_crossings(clip: Clip, frames: Sequence[Frame]) -> list[LineCrossing]:
    counters = [LineCounter(*points, name) for name, points in clip.lines.items()]
    return [
        LineCrossing(crossing.time, counter.name, crossing.direction)
        for frame in frames
        for counter in counters
        for crossing in counter.update(frame)
    ]


def score_clip(clip: Clip, frames: Sequence[Frame]) -> tuple[CrossingScore, CrossingScore]:
    """Return the scores on the main lines, and on all lines."""
    counted = count_crossings(clip, frames)
    main = ([crossing for crossing in group if crossing.line in clip.main_lines] for group in (counted, clip.truth))
    return score_crossings(*main), score_crossings(counted, clip.truth)


def _load_clip(
    path: Path,
    lines: Mapping[str, object],
    truth: list[LineCrossing],
    derived_lines: Mapping[str, object],
    margin: float,
) -> Clip:
    images, fps = decode_video(path)
    all_lines, tracks = dict(lines), None
    if path.with_name("gt.txt").exists():
        tracks = load_ground_truth(path.with_name("gt.txt"), range(len(images)))
        rows = [
            (index / fps, track_id, *(box[:2] + box[2:]) / 2)
            for index, people in enumerate(tracks)
            for track_id, box in zip(people.ids, people.bodies, strict=True)
        ]
        size = images[0].shape[1::-1]
        for name, points in derived_lines.items():
            truth = truth + derive_crossings(rows, np.multiply(points, size), name, margin * size[0])
        all_lines |= derived_lines
    all_lines = {name: np.array(points, float) for name, points in all_lines.items()}
    return Clip(path.parent.name, images, fps, all_lines, frozenset(lines), truth, tracks)
