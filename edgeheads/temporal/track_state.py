"""The track table: the state of all N live tracks, as one array per property.

The arrays are grouped into components, and each component has one writer: the module that its docstring names. That
module's functions read the table and return a new component, which `Tracker` stores. No array is modified in place.

Positions are (x, y) in pixels, and times are in seconds.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class BoxState(NamedTuple):
    """The reported box. Written by `box_smoothing`."""

    center: np.ndarray
    """(N, 2)."""
    size: np.ndarray
    """(N, 2) width and height."""
    head_size: np.ndarray
    """(N, 1) mean of width and height."""
    position_correction: np.ndarray
    """(N, 2) displacement of `center` by this frame's detection."""


class ObservationState(NamedTuple):
    """What the detector has reported about a track, and when. Written by `observation`."""

    detection_score: np.ndarray
    """(N,) score of this frame's detection, or 0."""
    seconds_since_detection: np.ndarray
    """(N,)."""
    last_observation_time: np.ndarray
    """(N,) time at which the detector last ran on the track's position, whether or not it detected the head."""


class HistoryState(NamedTuple):
    """Written by `track_history`. Positions are (N, 2)."""

    first_center: np.ndarray
    last_center: np.ndarray
    """The center at the latest detection."""
    origin: np.ndarray
    """The checkpoint before `checkpoint`: where a track that is confirmed late has come from."""
    checkpoint: np.ndarray
    checkpoint_time: np.ndarray
    """(N,)."""
    has_moved: np.ndarray
    """(N,) whether the track has ever been `arrival_distance_head_sizes` from `first_center`."""


class KalmanState(NamedTuple):
    """Written by `kalman`."""

    mean: np.ndarray
    """(N, 2, 2) position, then velocity."""
    covariance: np.ndarray
    """(N, 3) position variance, position-velocity covariance and velocity variance, in head sizes, for both axes."""

    @property
    def position(self) -> np.ndarray:
        return self.mean[:, 0]

    @property
    def velocity(self) -> np.ndarray:
        return self.mean[:, 1]

    @property
    def position_variance(self) -> np.ndarray:
        return self.covariance[:, 0]


class TemplateState(NamedTuple):
    """Written by `template_tracking`."""

    is_localized: np.ndarray
    """(N,) whether a detection or a template match gave the position in this frame."""
    flow_velocity: np.ndarray
    """(N, 2) latest velocity relative to the background, which initializes the next frame's flow."""
    patch: np.ndarray
    """(N, P, P) gray levels of the last frame around the box center."""
    template: np.ndarray
    """(N, T, T) gray levels of the head."""


class AppearanceState(NamedTuple):
    """Written by `appearance`."""

    descriptor: np.ndarray
    """(N, D) moving average of the color descriptor."""


class ScoreState(NamedTuple):
    """Written by `track_scoring`. Every array is (N,)."""

    mean_score: np.ndarray
    """Weighted mean score of the track's detections."""
    recent_score: np.ndarray
    """Short-term mean score, in which a miss counts as 0."""
    score_weight_sum: np.ndarray
    """Total weight behind `mean_score`: the decayed sum of score × interval, which also measures the track's age."""
    hit_seconds: np.ndarray
    """Decayed time with detections: the frame count of mode 1 in the TCM paper."""
    miss_seconds: np.ndarray
    """Decayed time without detections: mode 2."""


class MotionState(NamedTuple):
    """Written by `motion_rescoring`."""

    smoothed_velocity: np.ndarray
    """(N, 2) mean velocity relative to the background, over the frames in which the track was localized."""
    motion_score: np.ndarray
    """(N,) from 0 to 1: the evidence that the track has moved against the background."""
    body_part_score: np.ndarray
    """(N,) from 0 to 1: the fraction of recent time that the track spent on another track's body."""
    motion_weight: np.ndarray
    """(N,) from -2 to 1 by default: negative if motion lowers the track's score, and positive if it raises it."""


@dataclass
class TrackTable:
    """One row per track, oldest first."""

    keys: np.ndarray
    """(N,) increasing internal IDs, never reused. `track_ids` maps them to the IDs that users see."""
    box: BoxState
    observation: ObservationState
    history: HistoryState
    kalman: KalmanState
    template: TemplateState
    appearance: AppearanceState
    score: ScoreState
    motion: MotionState

    def __len__(self) -> int:
        return len(self.keys)

    def select_rows(self, rows: np.ndarray | slice) -> TrackTable:
        """Return a table of the tracks that a mask or a slice selects."""
        components = [component._make([array[rows] for array in component]) for component in self._get_components()]
        return TrackTable(self.keys[rows], *components)

    def concatenate(self, other: TrackTable) -> TrackTable:
        """Return a table of these tracks, followed by those of `other`."""
        components = [
            first._make(map(np.concatenate, zip(first, second, strict=True)))
            for first, second in zip(self._get_components(), other._get_components(), strict=True)
        ]
        return TrackTable(np.concatenate([self.keys, other.keys]), *components)

    def _get_components(self) -> list[Any]:
        return [value for name, value in vars(self).items() if name != "keys"]


class Candidates(NamedTuple):
    """M detections of one frame, in the form that association compares with tracks."""

    center: np.ndarray
    """(M, 2)."""
    size: np.ndarray
    """(M, 2) width and height."""
    head_size: np.ndarray
    """(M, 1)."""
    scores: np.ndarray
    """(M,)."""
    descriptor: np.ndarray
    """(M, D) color descriptors."""

    def select_rows(self, rows: np.ndarray) -> Candidates:
        """Return the detections that a mask or an index array selects."""
        return Candidates._make([array[rows] for array in self])


class Measurements(NamedTuple):
    """The result of one detector run for the N tracks, M of which were matched."""

    track_indices: np.ndarray
    """(M,) rows of the matched tracks."""
    detections: Candidates
    """Their M detections."""
    weights: np.ndarray
    """(M, 1) measurement weights, in (0, 1]."""
    intervals: np.ndarray
    """(N,) time that this hit or miss represents for each track. It is 0 for a track that was not observed."""
