"""The causal tracking API."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from edgeheads.imaging import ImageLike
from edgeheads.structures.detections import Detections
from edgeheads.temporal.config import DEFAULT_CONF, TrackerConfig
from edgeheads.temporal.snapshot import convert_to_detections
from edgeheads.temporal.track_ids import TrackIdAssigner
from edgeheads.temporal.tracker import Tracker


class TemporalConsistency:
    """Tracks heads in any detector's output, without using later frames. Use one instance per stream.

    Args:
        conf: The minimum score of a reported track. Track scores are on the detector's own scale.
        config: The tracker's parameters. None selects the defaults.

    Attributes:
        covered: Every live track at the last frame, for blurring, including tentative and decaying ones. A track that
            has never been reported has the ID -1.

    Raises:
        InputError: If `conf` is outside [0, 1], or `config` is not a `TrackerConfig`.
    """

    def __init__(self, conf: float = DEFAULT_CONF, config: TrackerConfig | None = None) -> None:
        self._tracker = Tracker(conf, config)
        self._conf = conf
        self._id_assigner = TrackIdAssigner()
        self.covered = Detections.empty()

    def update(
        self, image: ImageLike, detections: Detections | None, time: float, observed_regions: ArrayLike | None = None
    ) -> Detections:
        """Process the next frame.

        Args:
            image: The frame, typically an (H, W, 3) BGR array. No reference is kept, so its buffer can be reused.
            detections: The detector's output down to `FEED_CONF`, in pixels, with scores from 0 to 1. None means that
                the detector skipped this frame: tracks are propagated by optical flow and keep their scores.
            time: Seconds on any monotonic clock.
            observed_regions: (N, 4) xyxy pixel rectangles on which the detector ran, or None for the whole frame. A
                track centered outside all of them does not count as missed.

        Returns:
            The tracks with a score of at least `conf`, by descending score.

        Raises:
            InputError: If an argument is malformed or `time` decreases. The tracks are then unchanged.
        """
        snapshot = self._tracker.step(image, detections, time, observed_regions)
        heads, self.covered = convert_to_detections(snapshot, self._conf, self._id_assigner)
        return heads

    def reset(self) -> None:
        """Discard all tracks and the time. IDs are not reused."""
        self._tracker.reset()
        self.covered = Detections.empty()


def warm_up() -> None:
    """Compile the tracker's kernels, or load them from the disk cache, so that the first frame is not delayed."""
    tracker = TemporalConsistency()
    for time in (0.0, 0.1):
        tracker.update(np.zeros((32, 32, 3), np.uint8), Detections([[8, 8, 16, 16]], [1]), time)
