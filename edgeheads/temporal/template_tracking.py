"""Tracking in the image: optical flow in a patch around each head, verified and refined by template matching."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from edgeheads.kernels.optical_flow import solve_flow
from edgeheads.kernels.patches import correlate_templates, sample_patches
from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.numerics import compute_squared_norm, match_intensities
from edgeheads.temporal.track_state import TemplateState, TrackTable


class Localization(NamedTuple):
    """The result of template tracking in one frame."""

    state: TemplateState
    center: np.ndarray
    """(N, 2) tracked position where `state.is_localized`, and the Kalman prediction elsewhere."""
    displacement: np.ndarray
    """(N, 2) pixels that the flow moved each track, relative to the background."""


def create_state(count: int, config: TrackerConfig) -> TemplateState:
    """Return the state of `count` new tracks. `update_templates` fills in their patches and templates."""
    patch = np.zeros((count, config.patch_side_pixels, config.patch_side_pixels), np.float32)
    template = np.zeros((count, config.template_side_pixels, config.template_side_pixels), np.float32)
    return TemplateState(np.ones(count, bool), np.zeros((count, 2)), patch, template)


def localize_tracks(
    tracks: TrackTable,
    image: np.ndarray,
    dt: float,
    camera_shift: np.ndarray,
    is_illumination_change: bool,
    config: TrackerConfig,
) -> Localization:
    """Find each track in a new frame.

    Args:
        tracks: At least one track, whose Kalman state is already predicted for this frame.
        image: (H, W, 3) uint8 BGR.
        dt: Seconds since the previous frame.
        camera_shift: (2,) displacement of the background, in pixels.
        is_illumination_change: Whether the brightness changed since the previous frame.
        config: The patch geometry and the thresholds.
    """
    state, box, prediction = tracks.template, tracks.box, tracks.kalman
    pixel_size = box.head_size * (config.patch_side_head_sizes / config.patch_side_pixels)
    # The previous velocity initializes the flow. An integer offset keeps the sampling grid equal in both patches.
    expected_displacement = state.flow_velocity * dt
    center = box.center + np.rint(expected_displacement + camera_shift)
    patches = _sample_head_patches(image, center, box.head_size, config)
    previous_patches = match_intensities(state.patch, patches) if is_illumination_change else state.patch
    center = center + _compute_mean_flow(previous_patches, patches, config) * pixel_size
    correlation, offset = _match_templates(image, center, pixel_size, state.template, config)
    center += config.template_correction_fraction * offset * pixel_size

    squared_error = compute_squared_norm((center - prediction.position) / box.head_size)
    gate = config.flow_gate_sigmas**2 * (prediction.position_variance + config.flow_std_head_sizes**2)
    is_localized = (correlation > config.min_template_correlation) & (squared_error < gate)
    displacement = center - box.center - camera_shift
    velocity_change = (displacement - expected_displacement) / max(dt, config.min_flow_velocity_window_seconds)
    mask = is_localized[:, None]
    flow_velocity = np.where(mask, state.flow_velocity + velocity_change, prediction.velocity)
    state = TemplateState(is_localized, flow_velocity, state.patch, state.template)
    return Localization(state, np.where(mask, center, prediction.position), displacement)


def mark_detected(tracks: TrackTable, track_indices: np.ndarray) -> TemplateState:
    """Mark the matched tracks as localized. Those whose template did not match take the updated Kalman velocity."""
    state = tracks.template
    flow_velocity = np.where(state.is_localized[:, None], state.flow_velocity, tracks.kalman.velocity)
    is_localized = state.is_localized.copy()
    is_localized[track_indices] = True
    return TemplateState(is_localized, flow_velocity, state.patch, state.template)


def update_templates(tracks: TrackTable, image: np.ndarray, dt: float, config: TrackerConfig) -> TemplateState:
    """Copy the patches that the next frame needs, so that the caller can reuse `image`, and update the templates."""
    state = tracks.template
    patch = _sample_head_patches(image, tracks.box.center, tracks.box.head_size, config)
    is_reset = tracks.observation.detection_score >= config.template_reset_score_fraction * tracks.score.mean_score
    blend_weight = 1 - (1 - config.template_blend_fraction) ** (dt / config.template_blend_seconds)
    weights = np.where(is_reset, 1, state.is_localized * blend_weight).astype(np.float32)
    template = _crop_center(patch, config.template_side_pixels) - state.template
    template *= weights[:, None, None]
    template += state.template
    return TemplateState(state.is_localized, state.flow_velocity, patch, template)


def _sample_head_patches(
    image: np.ndarray, centers: np.ndarray, head_sizes: np.ndarray, config: TrackerConfig
) -> np.ndarray:
    shape = (config.patch_side_pixels, config.patch_side_pixels)
    return sample_patches(image, centers, config.patch_side_head_sizes * head_sizes, shape, config.patch_tap_count)


def _crop_center(patches: np.ndarray, side: int) -> np.ndarray:
    start = (patches.shape[-1] - side) // 2
    return patches[..., start : start + side, start : start + side]


def _compute_mean_flow(previous: np.ndarray, current: np.ndarray, config: TrackerConfig) -> np.ndarray:
    """Return the (N, 2) mean flow over the head in each pair of patches, in patch pixels."""
    sums, side = [], config.flow_window_side_pixels
    for start in range(0, len(previous), config.flow_batch_size):
        batch = slice(start, start + config.flow_batch_size)
        flow = solve_flow(previous[batch], current[batch], config.patch_flow)
        sums.append(_crop_center(flow, side).sum((2, 3)).T)
    return np.concatenate(sums) / side**2


def _match_templates(
    image: np.ndarray, centers: np.ndarray, pixel_size: np.ndarray, templates: np.ndarray, config: TrackerConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N,) best normalized cross-correlation around `centers`, and its (N, 2) offset in patch pixels."""
    offsets = _get_search_offsets(config.template_search_radius_pixels)
    side = config.template_side_pixels + 2 * config.template_search_radius_pixels
    # The window is resampled at the new center, because a half-pixel misalignment would lower the correlation.
    windows = sample_patches(image, centers, side * pixel_size, (side, side), config.patch_tap_count)
    correlations = correlate_templates(windows, templates).reshape(len(centers), len(offsets))
    return correlations.max(1), offsets[correlations.argmax(1)]


@cache
def _get_search_offsets(radius: int) -> np.ndarray:
    """Return the (x, y) offset of each position in a flattened correlation map."""
    steps = range(-radius, radius + 1)
    return np.array([(x, y) for y in steps for x in steps], float)
