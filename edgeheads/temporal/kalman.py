"""A constant-velocity Kalman filter per track, which predicts the position of an occluded head and its uncertainty.

The covariance is in head sizes, so one set of noise parameters suits any resolution and camera distance.
"""

from __future__ import annotations

import numpy as np

from edgeheads.temporal.config import TrackerConfig
from edgeheads.temporal.track_state import KalmanState, Measurements


def create_state(centers: np.ndarray, config: TrackerConfig) -> KalmanState:
    """Initialize filters at the (N, 2) `centers`, with zero velocity."""
    mean = np.zeros((len(centers), 2, 2))
    mean[:, 0] = centers
    covariance = (config.measurement_std_head_sizes**2, 0, config.initial_velocity_std_head_sizes_per_second**2)
    return KalmanState(mean, np.full((len(centers), 3), covariance, float))


def predict_state(state: KalmanState, dt: float, camera_shift: np.ndarray, config: TrackerConfig) -> KalmanState:
    """Apply the time update for `dt` seconds, and compensate for the (2,) `camera_shift` in pixels."""
    mean = state.mean.copy()
    mean[:, 0] += state.velocity * dt + camera_shift
    # P ← F P Fᵀ + Q, on the three distinct entries of P.
    transition = np.array([[1, 0, 0], [2 * dt, 1, 0], [dt * dt, dt, 1]])
    velocity_noise = config.velocity_noise_std_head_sizes_per_second**2
    position_noise = config.position_noise_std_head_sizes**2
    process_noise = [velocity_noise * dt**3 / 3 + position_noise * dt, velocity_noise * dt**2 / 2, velocity_noise * dt]
    return KalmanState(mean, state.covariance @ transition + process_noise)


def update_state(state: KalmanState, measurements: Measurements, config: TrackerConfig) -> KalmanState:
    """Apply the measurement update to the matched tracks. The measurement variance is divided by the weight."""
    rows = measurements.track_indices
    mean, covariance = state.mean[rows], state.covariance[rows]
    kalman_gain = covariance[:, :2] / (covariance[:, :1] + config.measurement_std_head_sizes**2 / measurements.weights)
    innovation = measurements.detections.center - mean[:, 0]
    covariance[:, 2] -= kalman_gain[:, 1] * covariance[:, 1]
    covariance[:, :2] *= 1 - kalman_gain[:, :1]
    updated = KalmanState(state.mean.copy(), state.covariance.copy())
    updated.mean[rows] = mean + kalman_gain[:, :, None] * innovation[:, None]
    updated.covariance[rows] = covariance
    return updated
