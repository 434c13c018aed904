"""The appearance descriptor: a coarse color grid over a head and the clothes below it, which vary more than heads."""

from __future__ import annotations

import numpy as np

from edgeheads.kernels.patches import sample_patches
from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.numerics import compute_ema_weights
from edgeheads.temporal.track_state import AppearanceState, Measurements, TrackTable


def get_descriptor_length(config: TrackerConfig) -> int:
    """Return D, the number of values in a descriptor."""
    return config.appearance_row_count * config.appearance_column_count * 3


def extract_descriptors(
    image: np.ndarray, centers: np.ndarray, head_sizes: np.ndarray, config: TrackerConfig
) -> np.ndarray:
    """Return the (N, D) float32 descriptors of heads with (N, 2) `centers` and (N, 1) `head_sizes` in a BGR image."""
    grid = sample_patches(
        image,
        centers + head_sizes * (0.0, config.appearance_offset_head_sizes),
        head_sizes * (config.appearance_width_head_sizes, config.appearance_height_head_sizes),
        (config.appearance_row_count, config.appearance_column_count, 3),
        config.appearance_tap_count,
    )
    return np.sqrt(grid.reshape(len(grid), get_descriptor_length(config)))  # the square root separates dark colors


def compute_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (...) mean absolute differences of (..., D) descriptors."""
    return np.abs(first - second).sum(-1) / first.shape[-1]  # less overhead than `mean`


def create_state(descriptors: np.ndarray) -> AppearanceState:
    """Start each moving average at the (N, D) descriptor of the first detection."""
    return AppearanceState(descriptors)


def update_state(tracks: TrackTable, measurements: Measurements, config: TrackerConfig) -> AppearanceState:
    """Blend the matched detections into the descriptors. `tracks.score` must already include these detections."""
    rows, detections, weights, intervals = measurements
    intervals = intervals[rows]
    # A young track has few samples, so it uses their cumulative mean while that adapts faster.
    rates = np.maximum(
        compute_ema_weights(intervals, config.appearance_ema_seconds),
        intervals * detections.scores / tracks.score.score_weight_sum[rows],
    )
    descriptor = tracks.appearance.descriptor.copy()
    matched_descriptor = descriptor[rows]
    descriptor[rows] = matched_descriptor + weights * rates[:, None] * (detections.descriptor - matched_descriptor)
    return AppearanceState(descriptor)


def compensate_illumination(
    tracks: TrackTable, image: np.ndarray, gain: float, config: TrackerConfig
) -> AppearanceState:
    """Adapt the descriptors to a sudden change of light by the factor `gain`.

    A localized track is described anew, which also covers a change of color, as when a camera switches to infrared.
    """
    current = extract_descriptors(image, tracks.box.center, tracks.box.head_size, config)
    scaled = tracks.appearance.descriptor * np.float32(gain**0.5)
    return AppearanceState(np.where(tracks.template.is_localized[:, None], current, scaled))
