"""Counting of crossings, with the evidence for each: a thumbnail, the head's box and its path."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeheads.audit.slit_scan import sample_line
from edgeheads.audit.spool import ImageSpool
from edgeheads.counting import LineCounter
from edgeheads.counting.line import CROSSING_STATE_TIMEOUT_SECONDS
from edgeheads.environment.opencv import cv2
from edgeheads.evaluation.crossings import LineCrossing
from edgeheads.structures.frame import Frame

_PATH_SECONDS = 2.0  # on each side of the crossing
_THUMBNAIL_SIZE = 224
_CROP_HEAD_SIZES = 4
_MIN_CROP_FRACTION = 0.4  # of the frame's short side

_PathPoint = tuple[float, float, float]  # time in seconds, and the head's center in fractions of the frame


@dataclass(frozen=True)
class _PendingEvidence:
    """A crossing whose path is still growing. `fields` are the finished parts of its record."""

    time: float
    track_id: int
    thumbnail: np.ndarray
    path: list[_PathPoint]
    fields: dict[str, object]


class EvidenceRecorder:
    """Counts `lines`, and writes one record to `spool` for each of `crossings`, in the same order.

    A record has the thumbnail, and in fractions of the frame its `crop`, the head's `box` and its `path`. A count
    follows the passage by the counter's hysteresis, so `passageTime` and `position` (0 to 1 along the line) locate the
    head on the slit-scan.
    """

    def __init__(self, lines: Sequence[LineCounter], spool: ImageSpool) -> None:
        self.crossings: list[LineCrossing] = []
        self._lines, self._spool = lines, spool
        self._paths: defaultdict[int, deque[_PathPoint]] = defaultdict(deque)
        self._pending: deque[_PendingEvidence] = deque()

    def update(self, frame: Frame) -> None:
        """Count the next frame."""
        height, width = frame.image.shape[:2]
        normalized_boxes = frame.heads.xyxy.astype(float) / (width, height, width, height)
        boxes = dict(zip(frame.heads.ids.tolist(), normalized_boxes.tolist(), strict=True))
        self.flush(frame.time - _PATH_SECONDS)
        self._extend_paths(frame.time, boxes)
        for line in self._lines:
            for track_id, direction, time in line.update(frame):
                self.crossings.append(LineCrossing(round(time, 2), line.name, direction))
                self._pending.append(self._create_evidence(frame, line, track_id, boxes[track_id]))
        self._expire_paths(frame.time)

    def flush(self, end_time: float = math.inf) -> None:
        """Write the records of the crossings before `end_time`."""
        while self._pending and self._pending[0].time < end_time:
            evidence = self._pending.popleft()
            path = np.round(evidence.path, 3)[:, 1:].tolist()
            self._spool.append(evidence.thumbnail, trackId=evidence.track_id, path=path, **evidence.fields)

    def _extend_paths(self, time: float, boxes: dict[int, list[float]]) -> None:
        for track_id, (left, top, right, bottom) in boxes.items():
            self._paths[track_id].append((time, (left + right) / 2, (top + bottom) / 2))
        for evidence in self._pending:
            if evidence.track_id in boxes:
                evidence.path.append(self._paths[evidence.track_id][-1])

    def _expire_paths(self, time: float) -> None:
        """Trim each path to its last seconds. It outlives an occlusion, since the counter's state does too."""
        for track_id, path in list(self._paths.items()):
            while path[0][0] < path[-1][0] - _PATH_SECONDS:
                path.popleft()
            if path[-1][0] < time - CROSSING_STATE_TIMEOUT_SECONDS:
                del self._paths[track_id]

    def _create_evidence(self, frame: Frame, line: LineCounter, track_id: int, box: list[float]) -> _PendingEvidence:
        size = np.array(frame.image.shape[1::-1])
        corners = np.reshape(box, (2, 2)) * size
        side = max(_CROP_HEAD_SIZES * np.ptp(corners, axis=0).max(), _MIN_CROP_FRACTION * size.min())
        side = min(math.ceil(side), size.min())
        left, top = np.clip(corners.mean(axis=0) - side / 2, 0, size - side).astype(int)
        crop = frame.image[top : top + side, left : left + side]
        interpolation = cv2.INTER_AREA if side > _THUMBNAIL_SIZE else cv2.INTER_LINEAR
        thumbnail = cv2.resize(crop, (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), interpolation=interpolation)

        path = list(self._paths[track_id])
        # The passage of a head that turned back follows its previous crossing, whose record is still pending.
        previous_times = [
            evidence.time
            for evidence in self._pending
            if (evidence.track_id, evidence.fields["line"]) == (track_id, line.name)
        ]
        points = np.array([point for point in path if point[0] >= max(previous_times, default=-math.inf)])
        distances = np.linalg.norm((points[:, None, 1:] - sample_line(line.points)) * size, axis=2)
        point_index, sample_index = divmod(int(distances.argmin()), distances.shape[1])
        fields = {
            "line": line.name,
            "crop": (np.array([left, top, left + side, top + side]) / np.tile(size, 2)).round(4).tolist(),
            "box": np.round(box, 4).tolist(),
            "passageTime": round(points[point_index, 0], 2),
            "position": round(sample_index / (distances.shape[1] - 1), 3),
        }
        return _PendingEvidence(frame.time, track_id, thumbnail, path, fields)
