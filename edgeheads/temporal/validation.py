"""Validation of the tracker's arguments. It precedes every state change, so a rejected call changes nothing."""

from __future__ import annotations

import math
from numbers import Real
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from edgeheads.structures.detections import Detections
from edgeheads.utils.errors import InputError


def is_finite_number(value: object) -> TypeGuard[float]:
    """Return whether `value` is a real number other than NaN or infinity."""
    return isinstance(value, (float, Real)) and math.isfinite(value)  # `float` first skips the slower ABC check


def validate_time(time: object, previous_time: float) -> None:
    """Raise `InputError` unless `time` is finite and at least `previous_time`."""
    if not is_finite_number(time):
        raise InputError(f"time must be a finite number of seconds, not {time!r}")
    if time < previous_time:
        raise InputError(f"time must not decrease, but {time} follows {previous_time}: a new video needs a new tracker")


def validate_detections(detections: object) -> None:
    """Raise `InputError` unless `detections` is None, or a `Detections` with scores from 0 to 1."""
    if detections is None:
        return
    if not isinstance(detections, Detections):
        type_name = f"{type(detections).__module__}.{type(detections).__name__}"
        raise InputError(f"detections must be edgeheads.Detections(xyxy, scores) or None, not {type_name}")
    scores = detections.scores
    if len(scores) and len(invalid_scores := scores[(scores < 0) | (scores > 1)]):
        raise InputError(f"detections.scores must be from 0 to 1, not {invalid_scores[0]:g}")


def parse_observed_regions(observed_regions: ArrayLike | None, detections: Detections | None) -> np.ndarray | None:
    """Convert `observed_regions` to an (N, 4) float array of xyxy pixels. None, the whole frame, is returned as is.

    Raises:
        InputError: If the regions are malformed, or `detections` is None.
    """
    if observed_regions is None:
        return None
    if detections is None:
        raise InputError("observed_regions must be None when detections is None, because the detector did not run")
    try:
        regions = np.asarray(observed_regions, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"observed_regions must be an (N, 4) array of numbers, not {observed_regions!r}") from error
    if regions.shape == (0,):
        return regions.reshape(0, 4)
    if regions.ndim != 2 or regions.shape[1] != 4:
        raise InputError(f"observed_regions must have shape (N, 4), not {regions.shape}")
    is_valid = np.isfinite(regions).all(1) & (regions[:, :2] <= regions[:, 2:]).all(1)
    if not is_valid.all():
        region = regions[~is_valid][0].tolist()
        raise InputError(f"observed_regions must be finite, with left <= right and top <= bottom, not {region}")
    return regions
