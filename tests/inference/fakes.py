"""A fake backend whose detections are known exactly, and images for it."""

import cv2
import numpy as np

from edgeheads.model.architecture import NANO
from edgeheads.model.box_coder import BOX_GAIN
from edgeheads.model.manifest import Manifest
from edgeheads.model.priors import generate_priors


class FakeBackend:
    """Detects each white rectangle of 5 to 300 px. Like a network, it also detects one that the edge truncates."""

    manifest = Manifest(NANO, ((32.0, 32.0),) * NANO.anchor_count)

    def __init__(self, max_batch_size=1):
        self.max_batch_size = max_batch_size
        self.batch_shapes = []

    def __call__(self, batch):
        assert batch.flags.c_contiguous and batch.dtype == np.uint8
        self.batch_shapes.append(batch.shape[:3])
        return np.stack([self._encode_rectangles(image) for image in batch])

    def _encode_rectangles(self, image):
        priors = generate_priors(NANO, self.manifest.anchors, *image.shape[:2])
        raw = np.zeros((len(priors), 5), np.float32)
        raw[:, 4] = -20
        stats = cv2.connectedComponentsWithStats((image[..., 0] > 127).astype(np.uint8))[2][1:]
        stats = stats[(stats[:, 2:4].min(1) >= 5) & (stats[:, 2:4].max(1) <= 300)]
        sizes, priors, rows = stats[:, 2:4], priors[: len(stats)], raw[: len(stats)]
        rows[:, :2] = (stats[:, :2] + sizes / 2 - priors[:, :2]) / priors[:, 2:] / BOX_GAIN
        rows[:, 2:4] = np.log(sizes / priors[:, 2:]) / BOX_GAIN
        # A truncated square outscores the complete one, and a larger square outscores a smaller one.
        rows[:, 4] = sizes.max(1) / sizes.min(1) + sizes.max(1) / 100
        return raw


def render_boxes(height, width, boxes):
    image = np.zeros((height, width, 3), np.uint8)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    return image


def create_box_grid(height, width, side, spacing, offset=0):
    tops, lefts = range(offset, height - side, spacing), range(offset, width - side, spacing)
    return np.array([(left, top, left + side, top + side) for top in tops for left in lefts])
