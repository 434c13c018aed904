"""The tracker's step: propagate the tracks, associate detections, update, start and end tracks, and score them."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from edgeheads.imaging import ImageLike, as_image
from edgeheads.structures.detections import Detections
from edgeheads.temporal import (
    appearance,
    box_smoothing,
    kalman,
    motion_rescoring,
    observation,
    template_tracking,
    track_history,
    track_scoring,
)
from edgeheads.temporal.association import associate_detections, rejoin_tracks
from edgeheads.temporal.camera_motion import CameraMotionEstimator
from edgeheads.temporal.candidates import create_empty_candidates, extract_candidates
from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.fixtures import FixtureMap
from edgeheads.temporal.head_size_model import HeadSizeModel
from edgeheads.temporal.snapshot import TrackSnapshot, take_snapshot
from edgeheads.temporal.termination import find_live_tracks
from edgeheads.temporal.track_state import Candidates, Measurements, TrackTable
from edgeheads.temporal.validation import is_finite_number, parse_observed_regions, validate_detections, validate_time
from edgeheads.utils.errors import InputError


class Tracker:
    """Owns the track table of one stream. The arguments are those of `TemporalConsistency`."""

    _tracks: TrackTable

    def __init__(self, conf: float, config: TrackerConfig | None = None) -> None:
        if not (is_finite_number(conf) and 0 <= conf <= 1):
            raise InputError(f"conf must be from 0 to 1, not {conf!r}")
        if not isinstance(config, TrackerConfig | None):
            raise InputError(f"config must be a TrackerConfig or None, not {type(config).__name__}")
        self.config = config or TrackerConfig()
        self._start_score = min(self.config.track_start_score, self.config.track_start_conf_fraction * conf)
        self._next_key = 0
        self._has_started = False
        self.reset()

    def reset(self) -> None:
        """Discard all tracks, what was learned about the camera, and the time. Track keys are not reused."""
        self._camera_motion = CameraMotionEstimator(self.config)
        self._time = -math.inf
        self._start_scene((1, 1))

    def step(
        self, image: ImageLike, detections: Detections | None, time: float, observed_regions: ArrayLike | None = None
    ) -> TrackSnapshot:
        """Process one frame, with the arguments of `TemporalConsistency.update`, and return all live tracks."""
        validate_time(time, self._time)
        validate_detections(detections)
        regions = parse_observed_regions(observed_regions, detections)
        image, time, config = np.ascontiguousarray(as_image(image)), float(time), self.config
        frame_size = image.shape[1::-1]
        dt, self._time = max(time - self._time, config.min_interval_seconds), time

        camera_shift = self._camera_motion.estimate_shift(image, dt)
        if camera_shift is None or dt > config.max_frame_interval_seconds:
            self._start_scene(frame_size)
            self._has_started = True
        elif len(self._tracks):
            self._propagate_tracks(image, dt, camera_shift)
        if detections is not None:
            self._process_detections(extract_candidates(image, detections, config), regions)
        is_live = find_live_tracks(self._tracks, frame_size, config)
        if np.count_nonzero(is_live) < len(is_live):
            self._tracks = self._tracks.select_rows(is_live)
        self._tracks.template = template_tracking.update_templates(self._tracks, image, dt, config)
        self._fixtures.update_sites(self._tracks, image, time, self._size_model.is_fitted)
        return take_snapshot(self._tracks, self._compute_scores(image), time, frame_size, self._is_partially_observed)

    def _start_scene(self, frame_size: tuple[int, ...]) -> None:
        self._fixtures = FixtureMap(self._time, not self._has_started, self.config)
        self._size_model = HeadSizeModel(frame_size, self.config)
        self._last_detector_time: float | None = None
        self._is_partially_observed = False
        self._tracks = self._create_tracks(create_empty_candidates(self.config))

    def _propagate_tracks(self, image: np.ndarray, dt: float, camera_shift: np.ndarray) -> None:
        """Move the tracks into the new frame: by template tracking where it succeeds, and else by prediction."""
        tracks, config = self._tracks, self.config
        gain = self._camera_motion.illumination_gain
        tracks.kalman = kalman.predict_state(tracks.kalman, dt, camera_shift, config)
        tracks.template, centers, displacement = template_tracking.localize_tracks(
            tracks, image, dt, camera_shift, gain is not None, config
        )
        tracks.box = box_smoothing.move_boxes(tracks.box, centers)
        if gain is not None:
            tracks.appearance = appearance.compensate_illumination(tracks, image, gain, config)
        residual_speed = self._camera_motion.residual_speed
        tracks.motion = motion_rescoring.update_motion_scores(tracks, displacement, dt, residual_speed, config)
        tracks.observation = observation.advance_state(tracks.observation, dt)

    def _process_detections(self, candidates: Candidates, observed_regions: np.ndarray | None) -> None:
        """Update the tracks from one detector run, and start tracks from its unmatched detections."""
        tracks, config = self._tracks, self.config
        starts_track = self._size_model.rescore_candidates(candidates) >= self._start_score
        if len(tracks):
            is_unobserved = observation.find_unobserved_tracks(tracks.box.center, observed_regions)
            track_indices, candidate_indices = associate_detections(tracks, candidates, is_unobserved, config)
            starts_track[candidate_indices] = False
            if len(track_indices) < len(tracks) and np.count_nonzero(starts_track):
                is_lost = np.ones(len(tracks), bool) if is_unobserved is None else ~is_unobserved
                is_lost[track_indices] = False
                rows, columns = rejoin_tracks(tracks, candidates, is_lost, starts_track, config)
                track_indices, candidate_indices = np.append(track_indices, rows), np.append(candidate_indices, columns)
                starts_track[columns] = False
            matched = candidates.select_rows(candidate_indices)
            weights = track_scoring.compute_measurement_weights(tracks.score, track_indices, matched.scores, config)
            intervals = observation.compute_intervals(
                tracks.observation, self._time, is_unobserved, track_indices, config
            )
            self._update_tracks(Measurements(track_indices, matched, weights, intervals))
        if np.count_nonzero(starts_track):
            self._tracks = tracks.concatenate(self._create_tracks(candidates.select_rows(starts_track)))
        self._last_detector_time, self._is_partially_observed = self._time, observed_regions is not None

    def _update_tracks(self, measurements: Measurements) -> None:
        """Apply the measurements to each component. The order matters: a line reads the components updated above it."""
        tracks, config = self._tracks, self.config
        tracks.observation = observation.update_state(tracks.observation, measurements, self._time)
        tracks.kalman = kalman.update_state(tracks.kalman, measurements, config)
        tracks.box = box_smoothing.update_state(tracks.box, measurements, config)
        tracks.history = track_history.update_state(tracks, self._time, config)
        tracks.score = track_scoring.update_state(tracks, measurements.intervals, config)
        tracks.appearance = appearance.update_state(tracks, measurements, config)
        tracks.template = template_tracking.mark_detected(tracks, measurements.track_indices)
        base_scores = track_scoring.compute_base_score(tracks.score, config)
        scores = base_scores * track_scoring.compute_existence_probability(tracks)
        tracks.motion = motion_rescoring.update_motion_weights(tracks, scores, measurements.intervals, config)
        self._size_model.learn_from_tracks(tracks, scores, measurements.intervals)

    def _create_tracks(self, detections: Candidates) -> TrackTable:
        config, count = self.config, len(detections.scores)
        if self._last_detector_time is None:
            interval = config.first_observation_interval_seconds
        else:
            interval = max(self._time - self._last_detector_time, config.min_interval_seconds)
            interval = min(interval, config.max_observation_interval_seconds)
        self._next_key += count
        return TrackTable(
            keys=np.arange(self._next_key - count, self._next_key),
            box=box_smoothing.create_state(detections),
            observation=observation.create_state(detections.scores, self._time),
            history=track_history.create_state(detections.center, self._time),
            kalman=kalman.create_state(detections.center, config),
            template=template_tracking.create_state(count, config),
            appearance=appearance.create_state(detections.descriptor),
            score=track_scoring.create_state(detections.scores, interval, self._last_detector_time is None, config),
            motion=motion_rescoring.create_state(count),
        )

    def _compute_scores(self, image: np.ndarray) -> np.ndarray:
        tracks, config = self._tracks, self.config
        base_scores = track_scoring.compute_base_score(tracks.score, config)
        rescored = motion_rescoring.rescore_tracks(tracks.motion, base_scores, config)
        rescored = self._size_model.rescore_tracks(tracks, rescored)
        if (is_fixture := self._fixtures.find_fixture_tracks(tracks, image)) is not None:
            rescored[is_fixture] = 0
        return rescored * track_scoring.compute_existence_probability(tracks)
