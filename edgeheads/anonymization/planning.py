"""The regions of each frame, from the records of the frames around it."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby

import numpy as np

from edgeheads.anonymization.analysis import FrameRecord
from edgeheads.ops.boxes import box_iou
from edgeheads.pipeline.blur_regions import (
    EXTENSION_FRAMES,
    Boxes,
    DetectionHistory,
    extrapolate_boxes,
    find_best_matches,
    is_window_complete,
    merge_regions,
)
from edgeheads.structures.detections import Detections

_MIN_IDENTITY_IOU = 0.4
_MAX_CONFIRMATION_SECONDS = 2.0  # how far back a track's ID is applied to its tentative boxes


def plan_regions(records: Iterable[FrameRecord], keep_ids: Collection[int]) -> Iterator[tuple[FrameRecord, Boxes]]:
    """Yield each record with its (N, 4) pixel boxes to blur, which omit the tracks in `keep_ids`."""
    for _, segment in groupby(records, lambda record: record.frame_size):
        history = DetectionHistory()
        pending: deque[FrameRecord] = deque()
        for record in _identify_boxes(segment) if keep_ids else segment:
            history.add_detections(record.frame_index, record.time, _omit_tracks(record.heads, keep_ids))
            pending.append(record)
            while is_window_complete(pending[0].frame_index, pending[0].time, history.samples[-1]):
                yield _plan_frame(pending.popleft(), history, keep_ids)
        yield from (_plan_frame(record, history, keep_ids) for record in pending)


def _plan_frame(record: FrameRecord, history: DetectionHistory, keep_ids: Collection[int]) -> tuple[FrameRecord, Boxes]:
    history.discard_expired(record.frame_index, record.time)
    extrapolated = extrapolate_boxes(tuple(history.samples), record.frame_index, record.time, record.frame_size)
    # The next frames' detections are blurred too, because a false link to a neighbor hides the start of a chain.
    heads = [
        sample.xyxy for sample in history.samples if 0 <= sample.frame_index - record.frame_index <= EXTENSION_FRAMES
    ]
    return record, merge_regions(_omit_tracks(record.tracks, keep_ids), *heads, extrapolated)


def _omit_tracks(boxes: Detections, track_ids: Collection[int]) -> Boxes:
    return boxes.xyxy[~np.isin(boxes.ids, list(track_ids))] if track_ids else boxes.xyxy


def _identify_boxes(records: Iterable[FrameRecord]) -> Iterator[FrameRecord]:
    """Give each tentative track the ID that it gets on confirmation, and each detection the ID of its track."""
    pending: deque[FrameRecord] = deque()
    for record in records:
        later = record
        for earlier in reversed(pending):
            new_tracks = later.tracks[~np.isin(later.tracks.ids, earlier.tracks.ids)]
            if not _inherit_ids(earlier.tracks, new_tracks):
                break
            _inherit_ids(earlier.heads, earlier.tracks)
            later = earlier
        _inherit_ids(record.heads, record.tracks)
        pending.append(record)
        while record.time - pending[0].time > _MAX_CONFIRMATION_SECONDS:
            yield pending.popleft()
    yield from pending


def _inherit_ids(boxes: Detections, tracks: Detections) -> bool:
    """Set each ID of -1 in `boxes` to that of the best overlapping track, and return whether any changed."""
    rows = np.flatnonzero(boxes.ids < 0)
    matches = find_best_matches(box_iou(boxes.xyxy[rows, None], tracks.xyxy[None]), _MIN_IDENTITY_IOU)
    boxes.ids[rows[matches >= 0]] = tracks.ids[matches[matches >= 0]]
    return bool((boxes.ids[rows] >= 0).any())
