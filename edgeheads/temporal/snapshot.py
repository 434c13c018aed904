"""The tracker's output for one frame, and its conversion to `Detections`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edgeheads.structures.detections import Detections
from edgeheads.temporal.track_ids import TrackIdAssigner
from edgeheads.temporal.track_state import TrackTable


class TrackSnapshot(NamedTuple):
    """The N live tracks at one frame, oldest first. Arrays that `TrackTable` also has are described there."""

    time: float
    frame_size: tuple[int, ...]
    """Width and height in pixels."""
    is_partially_observed: bool
    """Whether the latest detector run, in this frame or an earlier one, was limited to regions."""
    keys: np.ndarray
    center: np.ndarray
    size: np.ndarray
    origin: np.ndarray
    position_correction: np.ndarray
    seconds_since_detection: np.ndarray
    last_observation_time: np.ndarray
    is_detected: np.ndarray
    """(N,) whether the track has a detection in this frame."""
    scores: np.ndarray
    """(N,) track scores."""


def take_snapshot(
    tracks: TrackTable, scores: np.ndarray, time: float, frame_size: tuple[int, ...], is_partially_observed: bool
) -> TrackSnapshot:
    """Copy the reported state of `tracks`. The snapshot shares no memory with them, so later steps cannot change it."""
    box, observation = tracks.box, tracks.observation
    return TrackSnapshot(
        time,
        frame_size,
        is_partially_observed,
        tracks.keys.copy(),
        box.center.copy(),
        box.size.copy(),
        tracks.history.origin.copy(),
        box.position_correction.copy(),
        observation.seconds_since_detection.copy(),
        observation.last_observation_time.copy(),
        observation.detection_score > 0,
        scores,
    )


def convert_to_detections(
    snapshot: TrackSnapshot, conf: float, id_assigner: TrackIdAssigner
) -> tuple[Detections, Detections]:
    """Sort the tracks by descending score, clip their boxes to the frame, and assign IDs.

    Returns:
        The tracks with a score of at least `conf`, and all tracks.
    """
    order = (-snapshot.scores).argsort(kind="stable")
    scores = snapshot.scores[order].astype(np.float32)
    reported_count = int(np.count_nonzero(scores >= conf))
    half_size = snapshot.size / 2
    xyxy = np.concatenate([snapshot.center - half_size, snapshot.center + half_size], axis=1)[order]
    xyxy = np.minimum(np.maximum(xyxy, 0), snapshot.frame_size * 2)
    previous_id = id_assigner.last_id
    track_ids = id_assigner.assign_ids(snapshot.keys[order].tolist(), reported_count)
    arrays = (xyxy.astype(np.float32), scores, np.array(track_ids, np.int64), snapshot.is_detected[order])
    origins = {}
    if id_assigner.last_id > previous_id:
        rows = zip(track_ids, snapshot.origin[order].tolist(), strict=True)
        origins = {track_id: (x, y) for track_id, (x, y) in rows if track_id > previous_id}
    heads = Detections(*[array[:reported_count].copy() for array in arrays], origins=origins)
    return heads, Detections(*arrays)
