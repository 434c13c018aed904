"""Camera motion, scene cuts and illumination changes, from a thumbnail. Medians reject the people as outliers."""

from __future__ import annotations

import numpy as np

from edgeheads.kernels.optical_flow import solve_flow
from edgeheads.kernels.patches import sample_patches
from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.numerics import compute_ema_weight, match_intensities

_DARK_LEVEL = 8  # gray levels; keeps noise in a black image from reading as a change of light


class CameraMotionEstimator:
    """Estimates the global translation between the frames of one stream.

    Attributes:
        residual_speed: Background motion that the translation does not explain, in pixels per second. It is high when
            the camera travels or zooms.
        illumination_gain: The factor by which the latest frame is brighter than the one before, if that is a sudden
            change of light or exposure. Otherwise None.
    """

    def __init__(self, config: TrackerConfig) -> None:
        self._config = config
        self._reference: np.ndarray | None = None  # the (1, H, W) thumbnail that the next frame is compared with
        self._reference_age_seconds = 0.0
        self._image_shape: tuple[int, ...] = ()
        self.residual_speed = 0.0
        self.illumination_gain: float | None = None

    def estimate_shift(self, image: np.ndarray, dt: float) -> np.ndarray | None:
        """Estimate the background's displacement since the previous frame.

        Args:
            image: (H, W, 3) uint8 BGR.
            dt: Seconds since the previous frame.

        Returns:
            (2,) x and y in pixels, or None if a new scene starts: at the first frame, a cut or a new resolution.
        """
        config = self._config
        frame_size = np.array([image.shape[1::-1]], float)
        thumbnail_shape = (config.thumbnail_height_pixels, config.thumbnail_width_pixels)
        thumbnail = sample_patches(image, frame_size / 2, frame_size, thumbnail_shape, config.thumbnail_tap_count)
        reference, age_seconds = self._reference, self._reference_age_seconds + dt
        is_resized = image.shape != self._image_shape
        self._reference, self._reference_age_seconds, self._image_shape = thumbnail, 0.0, image.shape
        self.illumination_gain = None
        if reference is None or is_resized:
            return None

        gain = float(_compute_median(((thumbnail + _DARK_LEVEL) / (reference + _DARK_LEVEL)).ravel()))
        if abs(gain - 1) > config.illumination_change_fraction:
            # The flow assumes constant brightness, and would explain the change as motion.
            self.illumination_gain, reference = gain, match_intensities(reference, thumbnail)
        difference = (thumbnail - reference).ravel()
        change = _compute_median(np.abs(difference - _compute_median(difference)))  # ignores a brightness offset
        shift, residual_distance = np.zeros(2), 0.0
        # Without this threshold, the flow's smoothness term would spread one person's motion over a textureless floor.
        if change >= config.static_camera_gray_levels:
            flow = solve_flow(reference, thumbnail, config.camera_flow).reshape(2, -1)
            median_flow = _compute_median(flow)
            if self._is_scene_cut(reference[0], thumbnail[0], change, median_flow):
                return None
            pixel_size = frame_size[0] / thumbnail_shape[::-1]
            shift = median_flow * pixel_size
            residual_distance = float(_compute_median(np.hypot(*(flow - median_flow[:, None]) * pixel_size[:, None])))
        elif age_seconds < config.static_camera_window_seconds and self.illumination_gain is None:
            # A slow pan is visible only against an older frame.
            self._reference, self._reference_age_seconds = reference, age_seconds
            return shift
        ema_weight = compute_ema_weight(age_seconds, config.residual_motion_ema_seconds)
        self.residual_speed += ema_weight * (residual_distance / age_seconds - self.residual_speed)
        return shift

    def _is_scene_cut(self, previous: np.ndarray, current: np.ndarray, change: np.ndarray, shift: np.ndarray) -> bool:
        if change <= self._config.scene_cut_gray_levels:
            return False
        correlation = _correlate_overlap(previous, current, round(shift[0]), round(shift[1]))
        return correlation < self._config.scene_cut_correlation


def _compute_median(values: np.ndarray) -> np.ndarray:
    """Return the upper median along the last axis, at a fraction of the overhead of `np.median`."""
    return np.sort(values)[..., values.shape[-1] // 2]


def _correlate_overlap(previous: np.ndarray, current: np.ndarray, dx: int, dy: int) -> float:
    """Return the normalized cross-correlation of two images' overlap, if `current` is `previous` shifted by dx, dy."""
    height, width = previous.shape
    if abs(dx) > width // 2 or abs(dy) > height // 2:
        return 0.0
    first = previous[max(-dy, 0) : height - max(dy, 0), max(-dx, 0) : width - max(dx, 0)].ravel()
    second = current[max(dy, 0) : height - max(-dy, 0), max(dx, 0) : width - max(-dx, 0)].ravel()
    first, second = first - first.mean(), second - second.mean()
    # One gray level of noise in each variance keeps the result finite for uniform images.
    return float(first @ second / np.sqrt((first @ first + len(first)) * (second @ second + len(second))))
