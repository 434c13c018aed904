"""Fixtures: parts of the scene, such as a bollard or a poster, that the detector keeps reporting as heads.

Stillness alone cannot tell a fixture from a seated person, so a site becomes a fixture only if all of these hold:
nobody was seen to walk there; its pixels have stayed rigid for a long time; and its score is low, in a view where
confident tracks move. A track is suppressed only while it looks like the fixture, so someone who steps in front of
one is reported at once.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from edgeheads.kernels.nearest_neighbors import find_nearest_neighbors
from edgeheads.kernels.patches import correlate_templates, sample_patches
from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.numerics import compute_ema_weight, compute_squared_norm
from edgeheads.temporal.track_state import TrackTable

_UPDATE_INTERVAL_SECONDS = 0.5
_MISMATCH_WEIGHT = 20  # a fixture must be rigid 95% of the time, which allows for brief occlusions only


@dataclass
class _Site:
    """A position at which a track has stood. Sites outlive tracks, which occlusions interrupt."""

    center: np.ndarray
    head_size: float
    template: np.ndarray
    """Sampled in a fixed window. A track's own template follows its box, which jitters."""
    mean_score: float
    last_match_time: float
    required_seconds: float
    """The rigid time that makes it a fixture. Infinite where a person arrived."""
    rigid_seconds: float = 0.0


class FixtureMap:
    """Learns the fixtures of one scene, which starts at `start_time` seconds.

    Only a stream's first scene learns quickly. After an outage or a cut, a still head may be someone who had walked in.
    """

    def __init__(self, start_time: float, is_first_scene: bool, config: TrackerConfig) -> None:
        self._config = config
        self._last_update_time = start_time
        self._initial_period_end = start_time + config.fixture_seconds / 2 if is_first_scene else -math.inf
        self._sites: list[_Site] = []
        self._fixtures: list[_Site] = []

    def update_sites(self, tracks: TrackTable, image: np.ndarray, time: float, has_moving_tracks: bool) -> None:
        """Add the evidence of the frame `image` at `time`, after `tracks` was updated with it."""
        config, interval = self._config, time - self._last_update_time
        if interval < _UPDATE_INTERVAL_SECONDS:
            return
        self._last_update_time, interval = time, min(interval, config.max_observation_interval_seconds)
        self._sites = [site for site in self._sites if time - site.last_match_time < config.fixture_memory_seconds]
        sites, distances, patches, correlations = self._compare_sites(tracks, image, self._sites)
        speeds = np.sqrt(compute_squared_norm(tracks.motion.smoothed_velocity)) / tracks.box.head_size[:, 0]
        is_stationary = tracks.template.is_localized & (speeds < config.walking_speed_head_sizes_per_second)
        for row in is_stationary.nonzero()[0].tolist():
            site, score = sites[row], float(tracks.score.mean_score[row])
            if site is None or distances[row] > config.fixture_radius_head_sizes:
                is_near_exempt_site = (
                    site and distances[row] < config.arrival_distance_head_sizes and math.isinf(site.required_seconds)
                )
                if is_near_exempt_site or tracks.history.has_moved[row]:
                    required_seconds = math.inf
                elif time < self._initial_period_end:
                    required_seconds = config.fixture_seconds
                else:  # it may be a person whose arrival the detector missed
                    required_seconds = config.late_fixture_seconds
                center, head_size = tracks.box.center[[row]], tracks.box.head_size[[row]]
                template = self._sample_windows(image, center, head_size)[0]
                self._sites.append(_Site(center[0], head_size.item(), template, score, time, required_seconds))
            elif correlations[row] > config.min_fixture_correlation:
                weight = compute_ema_weight(interval, config.fixture_memory_seconds)  # follows the daylight
                site.template += weight * (patches[row] - site.template)
                site.rigid_seconds, site.last_match_time = site.rigid_seconds + interval, time
                site.mean_score += max(weight, interval / site.rigid_seconds) * (score - site.mean_score)
            elif math.isinf(site.required_seconds):
                site.last_match_time = time
            else:
                site.rigid_seconds = max(
                    min(site.rigid_seconds, 2 * site.required_seconds) - _MISMATCH_WEIGHT * interval, 0
                )
        self._fixtures = [
            site
            for site in self._sites
            if has_moving_tracks
            and site.rigid_seconds >= site.required_seconds
            and site.mean_score < config.max_fixture_score
        ]

    def find_fixture_tracks(self, tracks: TrackTable, image: np.ndarray) -> np.ndarray | None:
        """Return an (N,) mask of the tracks that show a fixture, or None if the scene has no fixture."""
        if not self._fixtures:
            return None
        _, distances, _, correlations = self._compare_sites(tracks, image, self._fixtures)
        config = self._config
        is_match = (distances <= config.fixture_radius_head_sizes) & (correlations > config.min_template_correlation)
        return is_match & ~tracks.history.has_moved & (tracks.score.mean_score < config.max_fixture_score)

    def _compare_sites(
        self, tracks: TrackTable, image: np.ndarray, sites: list[_Site]
    ) -> tuple[list[_Site | None], np.ndarray, np.ndarray, np.ndarray]:
        """Return each track's nearest site, its distance in head sizes, its present patch, and their correlation."""
        count = len(tracks)
        if not sites or not count:
            return [None] * count, np.full(count, np.inf), np.empty((count, 0, 0)), np.zeros(count)
        centers = np.array([site.center for site in sites])
        nearest = find_nearest_neighbors(centers, tracks.box.center, 1)[:, 0]
        distances = np.sqrt(compute_squared_norm(centers[nearest] - tracks.box.center)) / tracks.box.head_size[:, 0]
        patches = self._sample_windows(image, centers[nearest], np.array([[sites[i].head_size] for i in nearest]))
        correlations = correlate_templates(patches, np.array([sites[i].template for i in nearest])).reshape(count)
        return [sites[i] for i in nearest], distances, patches, correlations

    def _sample_windows(self, image: np.ndarray, centers: np.ndarray, head_sizes: np.ndarray) -> np.ndarray:
        config = self._config
        side = config.template_side_pixels
        extents = head_sizes * (config.patch_side_head_sizes * side / config.patch_side_pixels)
        return sample_patches(image, centers, extents, (side, side), config.patch_tap_count)
