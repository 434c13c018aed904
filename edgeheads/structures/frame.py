"""Video frames, before and after detection."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeheads.imaging import ImageArray
from edgeheads.imaging.visualization import blur_boxes
from edgeheads.structures.detections import Detections


def get_utc_now() -> datetime:
    """Return the wall-clock time as a timezone-aware UTC `datetime`."""
    return datetime.now(timezone.utc)


@dataclass(frozen=True, eq=False)
class DecodedFrame:
    """An image and its timing, before detection. The fields have the same meaning as those of `Frame`."""

    image: ImageArray = field(repr=False)
    index: int
    time: float
    timestamp: datetime = field(default_factory=get_utc_now)
    gap: float = 0.0


@dataclass(eq=False)
class Frame:
    """A video frame and its heads. Streams yield it, and a custom camera loop can construct it to feed a counter.

    Attributes:
        image: (H, W, 3) upright BGR image. A stream never overwrites it.
        heads: The reported heads, in pixels of `image`.
        index: The zero-based index of the frame in the source, counting dropped frames.
        time: Monotonic seconds since the first frame.
        timestamp: Wall-clock time in UTC, for display. The clock may jump, so no logic depends on it.
        gap: The duration in seconds of an outage immediately before this frame, or 0.
        covered: The regions to blur: a superset of `heads` with every box that may be a head. None means `heads`.
        find_extra_regions: Returns (N, 4) further pixel boxes for `blur`. It may run the detector.
    """

    image: ImageArray = field(repr=False)
    heads: Detections
    index: int
    time: float
    timestamp: datetime = field(default_factory=get_utc_now)
    gap: float = 0.0
    covered: Detections | None = field(default=None, repr=False)
    find_extra_regions: Callable[[], NDArray[np.float32]] | None = field(default=None, repr=False, kw_only=True)

    def plot(self) -> ImageArray:
        """Return a copy of the image with the box and ID of each head drawn on it."""
        return self.heads.plot(self.image)

    def blur(self) -> ImageArray:
        """Return a copy of the image with heads blurred, including tentative, briefly missed and excluded ones.

        If a stream did not run the detector on the whole of this frame, this does.
        """
        image = (self.heads if self.covered is None else self.covered).blur(self.image)
        if self.find_extra_regions:
            blur_boxes(image, self.find_extra_regions())
        return image

    def __getstate__(self) -> dict[str, Any]:
        """Replace `find_extra_regions` with its result, so that a copy blurs the same regions without the detector."""
        find_regions = self.find_extra_regions and partial(np.asarray, self.find_extra_regions())
        return {**self.__dict__, "find_extra_regions": find_regions}
