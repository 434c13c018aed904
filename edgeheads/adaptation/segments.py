"""Sampling a recording of any length: short segments, spread over time, with a preference for motion."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from edgeheads.environment.opencv import cv2
from edgeheads.imaging import to_bgr
from edgeheads.imaging.change import compute_changed_fraction, create_thumbnail
from edgeheads.imaging.encoding import encode_jpeg
from edgeheads.inference.letterbox import compute_resized_shape
from edgeheads.structures.frame import DecodedFrame
from edgeheads.utils.sampling import TimelineSampler

SEGMENT_FRAME_COUNT = 40
_MIN_INTERVAL_SECONDS = 0.075  # every second frame at 25 fps, and every third at 30
_MAX_INTERVAL_SECONDS = 2.0  # a longer interval separates two sequences


class StoredFrame(NamedTuple):
    """An image file, and its time in seconds."""

    path: Path
    time: float


def sample_sequences(
    frames: Iterable[DecodedFrame], directory: Path, segment_count: int, max_side: int
) -> list[list[StoredFrame]]:
    """Store up to `segment_count` segments of `SEGMENT_FRAME_COUNT` frames as JPEG files.

    Args:
        frames: The frames of a recording.
        directory: An existing directory for the files.
        segment_count: The maximum segment count.
        max_side: The first frame is reduced to this long side, in pixels, and the others get its shape.

    Returns:
        Continuous sequences, in order of time. Adjacent segments form one sequence.
    """
    sampler: TimelineSampler[list[StoredFrame]] = TimelineSampler(segment_count, _delete_frames)
    for segment in _generate_segments(frames, max_side):
        thumbnails = [create_thumbnail(frame.image) for frame in segment[::4]]
        motion = sum(map(compute_changed_fraction, thumbnails, thumbnails[1:]))
        sampler.add_item(segment[0].time, motion, partial(_store_frames, segment, directory))
    sequences: list[list[StoredFrame]] = []
    for frame in (frame for stored_segment in sampler.items for frame in stored_segment):
        if not sequences or frame.time - sequences[-1][-1].time > _MAX_INTERVAL_SECONDS:
            sequences.append([])
        sequences[-1].append(frame)
    return sequences


def _generate_segments(frames: Iterable[DecodedFrame], max_side: int) -> Iterator[list[DecodedFrame]]:
    segment: list[DecodedFrame] = []
    shape, next_time = None, float("-inf")
    for frame in frames:
        if frame.time < next_time:
            continue
        next_time = frame.time + _MIN_INTERVAL_SECONDS
        height, width = frame.image.shape[:2]
        shape = shape or compute_resized_shape(height, width, min(max_side, max(height, width)))
        image = to_bgr(cv2.resize(frame.image, shape[::-1], interpolation=cv2.INTER_AREA))
        segment.append(DecodedFrame(image, frame.index, frame.time))
        if len(segment) == SEGMENT_FRAME_COUNT:
            yield segment
            segment = []
    if segment:
        yield segment


def _store_frames(segment: list[DecodedFrame], directory: Path) -> list[StoredFrame]:
    stored_frames = [StoredFrame(directory / f"{frame.index:08d}.jpg", frame.time) for frame in segment]
    for frame, stored_frame in zip(segment, stored_frames, strict=True):
        stored_frame.path.write_bytes(encode_jpeg(frame.image, quality=95))
    return stored_frames


def _delete_frames(frames: list[StoredFrame]) -> None:
    for frame in frames:
        frame.path.unlink()
