"""Tracking of stored detections."""

from __future__ import annotations

from collections.abc import Iterable

from edgeheads.imaging import ImageLike
from edgeheads.structures.detections import Detections
from edgeheads.temporal import Lookahead


def track_detections(
    frames: Iterable[tuple[ImageLike, Detections, float]], conf: float, lookahead: float
) -> list[Detections]:
    """Return the tracked heads of each frame of one continuous sequence.

    Args:
        frames: The image, detections and time in seconds of each frame. Negated times track a reversed sequence.
        conf: The minimum score of a reported track.
        lookahead: The seconds of later frames that revise each result.
    """
    tracker: Lookahead[None] = Lookahead(lookahead, conf)
    results = [result for image, detections, time in frames for result in tracker.push(image, detections, time, None)]
    return [heads for _, heads, _ in results + tracker.flush()]
