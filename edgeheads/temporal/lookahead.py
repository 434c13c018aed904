"""The delayed tracking API: fixed-lag smoothing of each frame's tracks with the frames that follow it."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from edgeheads.imaging import ImageLike
from edgeheads.structures.detections import Detections
from edgeheads.temporal.config import DEFAULT_CONF, TrackerConfig
from edgeheads.temporal.snapshot import TrackSnapshot, convert_to_detections
from edgeheads.temporal.track_ids import TrackIdAssigner
from edgeheads.temporal.tracker import Tracker
from edgeheads.temporal.validation import is_finite_number
from edgeheads.utils.errors import InputError

Payload = TypeVar("Payload")

_MIN_GAP_SECONDS = 1e-9  # avoids 0 / 0 for a track that is detected in the smoothed frame


class Lookahead(Generic[Payload]):
    """Tracks heads like `TemporalConsistency`, but delays each result to revise it with later frames.

    A head is then reported from its first detection, interpolated across a gap along its actual path, and dropped
    sooner if it is not detected again.

    Args:
        seconds: The delay. With 0, results are immediate and equal those of `TemporalConsistency`.
        conf: The minimum score of a reported track.
        config: The tracker's parameters. None selects the defaults.

    Raises:
        InputError: If `seconds` is negative, `conf` is outside [0, 1], or `config` is not a `TrackerConfig`.
    """

    def __init__(self, seconds: float, conf: float = DEFAULT_CONF, config: TrackerConfig | None = None) -> None:
        if not (is_finite_number(seconds) and seconds >= 0):
            raise InputError(f"lookahead must be 0 or more seconds, not {seconds!r}")
        self._tracker = Tracker(conf, config)
        self._delay_seconds, self._conf = seconds, conf
        self._id_assigner = TrackIdAssigner()
        self._buffer: deque[tuple[TrackSnapshot, Payload]] = deque()

    def push(
        self,
        image: ImageLike,
        detections: Detections | None,
        time: float,
        payload: Payload,
        observed_regions: ArrayLike | None = None,
    ) -> list[tuple[Payload, Detections, Detections]]:
        """Process the next frame.

        Args:
            image: As in `TemporalConsistency.update`.
            detections: As in `TemporalConsistency.update`.
            time: Seconds on any monotonic clock.
            payload: Any object, which is returned with this frame's result.
            observed_regions: As in `TemporalConsistency.update`.

        Returns:
            `(payload, heads, covered)` for each frame that is now `seconds` old. Each is returned once, in order.

        Raises:
            InputError: If an argument is malformed or `time` decreases. The tracks are then unchanged.
        """
        self._buffer.append((self._tracker.step(image, detections, time, observed_regions), payload))
        results = []
        while self._buffer and time - self._buffer[0][0].time >= self._delay_seconds:
            results.append(self._pop_result())
        return results

    def flush(self) -> list[tuple[Payload, Detections, Detections]]:
        """Return the results of all buffered frames, as `push` does, and discard the tracks. IDs are not reused."""
        self._tracker.reset()
        return [self._pop_result() for _ in range(len(self._buffer))]

    def _pop_result(self) -> tuple[Payload, Detections, Detections]:
        snapshot, payload = self._buffer.popleft()
        if self._buffer and len(snapshot.keys):
            snapshot = _smooth_snapshot([snapshot, *(later for later, _ in self._buffer)], self._tracker.config)
        return payload, *convert_to_detections(snapshot, self._conf, self._id_assigner)


def _smooth_snapshot(window: Sequence[TrackSnapshot], config: TrackerConfig) -> TrackSnapshot:
    """Return `window[0]`, with its scores and the positions of its missed tracks revised by the whole window."""
    current = window[0]
    # One entry per track and frame, in time order.
    keys = np.concatenate([frame.keys for frame in window])
    delays = np.array([frame.time - current.time for frame in window]).repeat([len(frame.keys) for frame in window])
    is_current_track = keys <= current.keys[-1]  # keys increase, so tracks that started later have larger ones
    hits = (np.concatenate([frame.is_detected for frame in window]) & is_current_track).nonzero()[0]

    # A track that is not detected again decays for as long as it was searched for. That ends with the track, because a
    # scene cut or the end of the video is no evidence against it, and excludes any time outside the observed regions.
    search_delays = delays
    if any(frame.is_partially_observed for frame in window):
        search_delays = np.concatenate([frame.last_observation_time for frame in window]) - current.time
    search_seconds = np.zeros(len(current.keys))
    np.maximum.at(search_seconds, current.keys.searchsorted(keys[is_current_track]), search_delays[is_current_track])
    scores = current.scores * np.exp(-search_seconds / config.lookahead_score_decay_seconds)

    # Any other track gets the weighted mean of its scores in the frames with a detection.
    hit_rows = current.keys.searchsorted(keys[hits])
    hit_scores = np.concatenate([frame.scores for frame in window])[hits]
    weights = np.exp(-delays[hits] / config.lookahead_weight_decay_seconds)
    rows, first_hit_indices = np.unique(hit_rows, return_index=True)
    scores[rows] = np.bincount(hit_rows, weights * hit_scores)[rows] / np.bincount(hit_rows, weights)[rows]

    # The position error that the next detection corrects is assumed to have grown linearly over the gap.
    next_hits, elapsed_seconds = hits[first_hit_indices], current.seconds_since_detection[rows]
    gap_fractions = elapsed_seconds / np.maximum(elapsed_seconds + delays[next_hits], _MIN_GAP_SECONDS)
    corrections = np.concatenate([frame.position_correction for frame in window])[next_hits]
    center = current.center.copy()
    center[rows] += corrections * gap_fractions[:, None]
    return current._replace(scores=scores, center=center)
