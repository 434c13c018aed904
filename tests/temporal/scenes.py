"""Synthetic scenes and detections for the tracker's tests, in addition to `tests.support.scenes`."""

import numpy as np
import pytest

from edgeheads import Detections, TemporalConsistency
from tests.support.scenes import HEAD_SIZE, HEIGHT, render_frame

CONF = 0.4
SEAT = (60, 180)
"""The center of a stationary head."""
NO_DETECTIONS = Detections.empty()

parametrize_fps = pytest.mark.parametrize("fps", [5, 12, 30, 60])


def get_frame_times(seconds, fps):
    return [index / fps for index in range(round(seconds * fps))]


def get_walker_center(time):
    """Return the center of a head that moves right at two head sizes per second, and passes the middle at 2 s."""
    return 64 + 2 * HEAD_SIZE * time, 80


def render_other_scene(*centers):
    """Render heads on a background that is uncorrelated with that of `render_frame`."""
    flipped = render_frame(*((x, HEIGHT - y) for x, y in centers))[::-1]
    return np.where(flipped > 150, flipped, 3 * (flipped - 40)).astype(np.uint8)


def make_detections(*centers, score=0.9, size=HEAD_SIZE):
    centers = np.array(centers, float)
    return Detections(np.hstack([centers - size / 2, centers + size / 2]), np.broadcast_to(score, len(centers)))


def make_step(time, *centers, score=0.9, is_missed=False):
    """Return the arguments of `update` for a frame with heads at `centers`, which are all detected or all missed."""
    detections = NO_DETECTIONS if is_missed or not centers else make_detections(*centers, score=score)
    return render_frame(*centers), detections, time


def run_tracker(steps, config=None):
    """Return the causal tracker's result for each tuple of `update` arguments."""
    tracker = TemporalConsistency(CONF, config)
    return [tracker.update(*step) for step in steps]


def collect_ids(results):
    return {track_id for heads in results for track_id in heads.ids.tolist()}


def is_single_head_at(heads, center, tolerance=1.0):
    return len(heads) == 1 and np.abs(heads.centres[0] - center).max() <= tolerance
