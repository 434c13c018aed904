"""Per-frame processing of one video: detection, tracking and exclusion zones."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np

from edgeheads.counting import Zone
from edgeheads.imaging import ImageArray
from edgeheads.pipeline.blur_regions import Boxes, DetectionHistory, Sample, extrapolate_boxes, merge_regions
from edgeheads.pipeline.input_scale import InputScaleSelector
from edgeheads.pipeline.options import StreamOptions, compute_blur_conf
from edgeheads.structures.detections import Detections
from edgeheads.structures.frame import DecodedFrame, Frame

if TYPE_CHECKING:
    from edgeheads.temporal import Lookahead, TrackerConfig


class DetectorProtocol(Protocol):
    """The interface that video processing requires of a detector. `Detector` implements it."""

    @property
    def conf(self) -> float:
        """The score threshold for untracked detections."""

    @property
    def temporal_conf(self) -> float:
        """The score threshold for tracks."""

    @property
    def adaptive_size(self) -> int | None:
        """The default long side of the network input, if a stream may choose a smaller one. Otherwise None."""

    def __call__(self, image: ImageArray, conf: float | None = None, *, size: int | None = None) -> Detections:
        """Return the detections with a score of at least `conf` in an (H, W, 3) BGR image, at input `size`."""

    def prepare(self, height: int, width: int) -> None:
        """Build engines and warm up for images of this size in pixels."""


class FrameProcessor:
    """Converts the decoded frames of one video into `Frame` objects. It performs no I/O, and is not thread-safe.

    Args:
        detector: Its thresholds are read once, here. Several processors may use the same detector.
        options: The options `temporal`, `detect_every` and `lookahead`. None selects the defaults.
        exclusion_zones: Heads centered in one of these are omitted from `Frame.heads`, but not from `Frame.covered`.
        tracker_config: The tracker's parameters. None selects the defaults.
    """

    def __init__(
        self,
        detector: DetectorProtocol,
        options: StreamOptions | None = None,
        exclusion_zones: Iterable[Zone] = (),
        tracker_config: TrackerConfig | None = None,
    ) -> None:
        options = options or StreamOptions()
        self._detector = detector
        self._detect_every = options.detect_every
        self._exclusion_zones = list(exclusion_zones)
        self._image_shape: tuple[int, ...] | None = None
        self._scale_selector: InputScaleSelector | None = None
        self._frames_since_reset = 0
        self._tracker: Lookahead[tuple[DecodedFrame, Boxes | None]] | None = None
        self._blur_conf = compute_blur_conf(detector.conf)
        self._history = DetectionHistory()
        if options.temporal:
            from edgeheads.temporal import FEED_CONF, Lookahead  # deferred, because it imports Numba

            self._output_conf = detector.temporal_conf
            self._detection_conf = min(FEED_CONF, self._output_conf, self._blur_conf)
            self._tracker = Lookahead(options.lookahead, self._output_conf, tracker_config)
        else:
            self._output_conf = detector.conf
            self._detection_conf = self._blur_conf

    def process(self, decoded: DecodedFrame) -> list[Frame]:
        """Detect and track the heads of the next frame. A gap or a change of image shape resets the tracks first.

        Args:
            decoded: The next frame. Its time must not decrease, and its image must not be modified afterwards.

        Returns:
            The frames that are now complete, in order. Without `lookahead`, that is exactly this frame.
        """
        image = decoded.image
        if self._tracker is None:
            covered = self._detector(image, conf=self._detection_conf)
            return [self._build_frame(decoded, covered[covered.scores >= self._output_conf], covered)]

        frames = self.flush() if decoded.gap or image.shape != self._image_shape else []
        if image.shape != self._image_shape and self._detector.adaptive_size:
            self._scale_selector = InputScaleSelector(self._detector.adaptive_size, image.shape)
        self._image_shape, selector = image.shape, self._scale_selector
        is_detection_due = self._frames_since_reset % self._detect_every == 0
        size_option = {"size": selector.size} if selector and selector.size else {}
        detections = self._detector(image, conf=self._detection_conf, **size_option) if is_detection_due else None
        self._frames_since_reset += 1
        blur_boxes = None if detections is None else detections.xyxy[detections.scores >= self._blur_conf]
        if blur_boxes is not None:
            self._history.add_detections(decoded.index, decoded.time, blur_boxes)
        # Detections at a reduced input size may lack heads that blurring must cover.
        results = self._tracker.push(image, detections, decoded.time, (decoded, None if size_option else blur_boxes))
        if selector:
            for _, heads, _ in results:
                selector.update_size(heads)
        return frames + [self._build_tracked_frame(*result) for result in results]

    def flush(self) -> list[Frame]:
        """Reset the tracks, at the end of the video or the start of an outage. Track IDs are never reused.

        Returns:
            The frames that `lookahead` was delaying, in order.
        """
        self._frames_since_reset = 0
        frames = (
            [] if self._tracker is None else [self._build_tracked_frame(*result) for result in self._tracker.flush()]
        )
        self._history = DetectionHistory()
        return frames

    def _build_tracked_frame(
        self, payload: tuple[DecodedFrame, Boxes | None], heads: Detections, covered: Detections
    ) -> Frame:
        decoded, blur_boxes = payload
        frame = self._build_frame(decoded, heads, covered)
        self._history.discard_expired(decoded.index, decoded.time)
        frame.find_extra_regions = partial(
            _find_extra_regions, self._detector, self._blur_conf, decoded, blur_boxes, tuple(self._history.samples)
        )
        return frame

    def _build_frame(self, decoded: DecodedFrame, heads: Detections, covered: Detections) -> Frame:
        # Exclusion follows tracking, so that a head that passes through a zone keeps its ID and stays blurred.
        if self._exclusion_zones:
            is_excluded = np.any([zone.contains(heads, decoded.image.shape) for zone in self._exclusion_zones], axis=0)
            heads = heads[~is_excluded]
        return Frame(decoded.image, heads, decoded.index, decoded.time, decoded.timestamp, decoded.gap, covered)


def _find_extra_regions(
    detector: DetectorProtocol, conf: float, decoded: DecodedFrame, boxes: Boxes | None, samples: tuple[Sample, ...]
) -> Boxes:
    """Return a frame's own detections, which are computed now if `boxes` is None, and those extrapolated to it."""
    extrapolated = extrapolate_boxes(samples, decoded.index, decoded.time, decoded.image.shape[1::-1])
    return merge_regions(detector(decoded.image, conf=conf) if boxes is None else boxes, extrapolated)
