"""The regions to blur in a video frame: its tracks, its detections, and extrapolations of other frames' detections.

A head is visible before the detector first finds it, and after it last does. Detections are linked by IoU,
independently of the tracker, which may discard some. Each chain of links is extended in time at both ends.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeheads.ops.boxes import box_iou, enclose_boxes
from edgeheads.structures.detections import Detections

EXTENSION_SECONDS = 0.5
EXTENSION_FRAMES = 2  # the minimum at any frame rate, and the extension of a short chain
_MIN_LINK_IOU = 0.3
_VELOCITY_LINK_COUNT = 4  # the links over which velocity is averaged; a chain with fewer is short
_EDGE_DISTANCE = 0.5  # box sizes; a chain that ends closer to the frame's edge is entering or leaving

Boxes = NDArray[np.float32]
Indices = NDArray[np.intp]


class Sample(NamedTuple):
    """The N detections of one frame, and their links to the M of the previous sample. -1 means no link."""

    frame_index: int
    time: float
    xyxy: Boxes
    previous_indices: Indices
    """(N,) for each detection, its match in the previous sample."""
    incoming_indices: Indices
    """(M,) for each detection of the previous sample, its match in this one."""


class DetectionHistory:
    """The recent detections of one video, at one frame size.

    Attributes:
        samples: The retained samples, oldest first. They are immutable, so another thread may use a copy of this.
    """

    def __init__(self) -> None:
        self.samples: deque[Sample] = deque()

    def add_detections(self, frame_index: int, time: float, xyxy: Boxes) -> None:
        """Append the (N, 4) pixel boxes of a later frame, at `time` in seconds."""
        iou = box_iou(xyxy[:, None], (self.samples[-1].xyxy if self.samples else xyxy[:0])[None])
        links = (find_best_matches(iou, _MIN_LINK_IOU), find_best_matches(iou.T, _MIN_LINK_IOU))
        self.samples.append(Sample(frame_index, time, xyxy, *links))

    def discard_expired(self, frame_index: int, time: float) -> None:
        """Discard the samples that can affect neither this frame nor a later one."""
        samples = self.samples
        while len(samples) > _VELOCITY_LINK_COUNT:
            sample = samples[_VELOCITY_LINK_COUNT]
            if sample.frame_index >= frame_index - EXTENSION_FRAMES or sample.time >= time - EXTENSION_SECONDS:
                break
            samples.popleft()


def is_window_complete(frame_index: int, time: float, latest: Sample) -> bool:
    """Return whether no sample after `latest` can change the regions of a frame, other than by refining a velocity."""
    return latest.frame_index >= frame_index + EXTENSION_FRAMES + _VELOCITY_LINK_COUNT and (
        latest.time >= time + 2 * EXTENSION_SECONDS
    )


def find_best_matches(iou: NDArray[np.floating], min_iou: float) -> Indices:
    """Return the (N,) best column of each row of an (N, M) matrix, or -1 if its IoU is below `min_iou`."""
    if not iou.size:
        return np.full(len(iou), -1, np.intp)
    return np.where(iou.max(1) >= min_iou, iou.argmax(1), -1)


def extrapolate_boxes(samples: tuple[Sample, ...], frame_index: int, time: float, frame_size: Sequence[int]) -> Boxes:
    """Extend the chains that start after a frame, or end before it, to that frame.

    Args:
        samples: The samples around the frame, oldest first.
        frame_index: The frame's index.
        time: The frame's time in seconds.
        frame_size: Width and height in pixels.

    Returns:
        (N, 4) boxes in pixels.
    """
    boxes = [np.empty((0, 4), np.float32)]
    if samples:
        backward = [sample.previous_indices for sample in samples]
        forward = [*(sample.incoming_indices for sample in samples[1:]), np.full(len(samples[-1].xyxy), -1, np.intp)]
        later = [index for index, sample in enumerate(samples) if sample.frame_index > frame_index]
        earlier = [index for index, sample in enumerate(samples) if sample.frame_index < frame_index][::-1]
        for indices, inward, outward in ((later, backward, forward), (earlier, forward, backward)):
            steps = [(samples[index], inward[index], outward[index]) for index in indices]
            boxes += _extend_chain_ends(steps, frame_index, time, np.array(frame_size, np.float32))
    return np.concatenate(boxes, dtype=np.float32)


def merge_regions(*parts: Detections | Boxes) -> Boxes:
    """Return the (N, 4) boxes of all `parts`."""
    return np.concatenate([part.xyxy if isinstance(part, Detections) else part for part in parts], dtype=np.float32)


def _extend_chain_ends(
    steps: Sequence[tuple[Sample, Indices, Indices]], frame_index: int, time: float, frame_size: Boxes
) -> Iterator[Boxes]:
    """Yield the extrapolated boxes. `steps` lead away from the frame, with their links toward and away from it."""
    for step_index, (sample, inward_links, _) in enumerate(steps):
        is_adjacent = abs(sample.frame_index - frame_index) <= EXTENSION_FRAMES
        if not is_adjacent and abs(sample.time - time) > EXTENSION_SECONDS:
            return
        rows = np.flatnonzero(inward_links < 0)
        if not len(rows):
            continue
        boxes = sample.xyxy[rows]
        velocity, is_long = _estimate_velocity(steps[step_index : step_index + _VELOCITY_LINK_COUNT + 1], rows)
        # A box stops at the frame's edge, where a part of the head remains visible for longer than its center.
        shift = np.clip(velocity * (time - sample.time), -boxes[:, :2], frame_size - boxes[:, 2:])
        moved = boxes + np.tile(shift, 2)
        moved = enclose_boxes(boxes, moved) if is_adjacent else moved[is_long]
        edge_distance = np.tile(moved[:, 2:] - moved[:, :2], 2) * _EDGE_DISTANCE
        edges = np.concatenate([[0, 0], frame_size])
        yield np.where(abs(moved - edges) < edge_distance, edges, moved)


def _estimate_velocity(
    steps: Sequence[tuple[Sample, Indices, Indices]], rows: Indices
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the (N, 2) velocity in pixels per second of the chains from `rows` of `steps[0]`, and which are long."""
    first = steps[0][0]
    velocity, chains, boxes = np.zeros((len(rows), 2)), np.arange(len(rows)), first.xyxy[rows]
    for (_, _, links), (sample, _, _) in zip(steps, steps[1:], strict=False):
        rows = links[rows]
        chains, rows = chains[rows >= 0], rows[rows >= 0]
        if sample.time != first.time:
            # The frame's edge or an occluder truncates one side of a box, so the faster side has the head's velocity.
            sides = (sample.xyxy[rows] - boxes[chains]) / (sample.time - first.time)
            velocity[chains] = np.where(abs(sides[:, :2]) > abs(sides[:, 2:]), sides[:, :2], sides[:, 2:])
    is_long = np.zeros(len(boxes), bool)
    is_long[chains] = len(steps) > _VELOCITY_LINK_COUNT
    return velocity, is_long
