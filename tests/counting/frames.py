"""Frames with tracked heads at given positions."""

import numpy as np

from edgeheads import Detections
from edgeheads.structures.frame import Frame


def make_frame(time, centers, shape=(400, 1000), gap=0.0, size=20):
    """Build a frame from `centers`, which maps track IDs to (x, y) in pixels."""
    points = np.reshape(list(centers.values()), (-1, 2))
    heads = Detections(np.hstack([points - size / 2, points + size / 2]), np.ones(len(points)), list(centers))
    return Frame(np.broadcast_to(np.uint8(0), (*shape, 3)), heads, 0, time, gap=gap)
