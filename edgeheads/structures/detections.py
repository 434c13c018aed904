"""`Detections`, the result type of the detector and the tracker."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from edgeheads.imaging import Color, ImageArray, ImageLike, as_image
from edgeheads.imaging.visualization import blur_boxes, draw_boxes
from edgeheads.utils.errors import InputError, UnavailableError
from edgeheads.utils.text import format_count

if TYPE_CHECKING:
    from os import PathLike

    import supervision

_ARRAY_NAMES = ("xyxy", "scores", "ids", "detected")


class Detections:
    """The heads in one image. An empty result has the same dtypes and dimensions as any other.

    Indexing with a mask, an index array, a slice or an integer returns another `Detections`. Each argument is
    converted to the attribute of the same name.

    Attributes:
        xyxy: (N, 4) float32 left, top, right and bottom, in pixels of the upright image.
        scores: (N,) float32 confidence scores.
        ids: (N,) int64 track IDs. The default, -1, means untracked.
        detected: (N,) bool, true by default. False marks a box that the tracker propagated without a detection.
        origins: For each track ID that is reported for the first time, the (x, y) at which the track was detected
            before it was confirmed. `LineCounter` starts its path there. Equality ignores it.

    Raises:
        InputError: An argument has the wrong shape, or `xyxy` or `scores` is not finite.
    """

    __slots__ = ("detected", "ids", "origins", "scores", "xyxy")

    def __init__(
        self,
        xyxy: ArrayLike,
        scores: ArrayLike,
        ids: ArrayLike | None = None,
        detected: ArrayLike | None = None,
        *,
        origins: Mapping[int, tuple[float, float]] | None = None,
    ) -> None:
        self.origins = origins or {}
        boxes = np.asarray(xyxy, np.float32)
        self.xyxy: NDArray[np.float32] = boxes.reshape(0, 4) if boxes.shape == (0,) else boxes
        if self.xyxy.ndim != 2 or self.xyxy.shape[1] != 4:
            raise InputError(f"xyxy must have shape (N, 4), not {boxes.shape}")
        head_count = len(self.xyxy)
        self.scores: NDArray[np.float32] = np.asarray(scores, np.float32)
        self.ids: NDArray[np.int64] = np.full(head_count, -1, np.int64) if ids is None else np.asarray(ids, np.int64)
        self.detected: NDArray[np.bool_] = np.ones(head_count, bool) if detected is None else np.asarray(detected, bool)
        for name, values in (("scores", self.scores), ("ids", self.ids), ("detected", self.detected)):
            if values.shape != (head_count,):
                raise InputError(f"{name} must have shape ({head_count},), one for each box, not {values.shape}")
        if not (np.isfinite(self.xyxy).all() and np.isfinite(self.scores).all()):
            raise InputError("xyxy and scores must not contain NaN or infinity")

    @classmethod
    def empty(cls) -> Detections:
        """Return a result with no heads."""
        return cls((), ())

    @property
    def centres(self) -> NDArray[np.float32]:
        """The (N, 2) x and y of the box centers, in pixels."""
        return (self.xyxy[:, :2] + self.xyxy[:, 2:]) / np.float32(2)

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, index: Any) -> Detections:
        indices = np.atleast_1d(np.arange(len(self))[index])
        return Detections(*(getattr(self, name)[indices] for name in _ARRAY_NAMES), origins=self.origins)

    def __iter__(self) -> Iterator[Detections]:
        return (self[index : index + 1] for index in range(len(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Detections):
            return NotImplemented
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in _ARRAY_NAMES)

    def __repr__(self) -> str:
        return f"<Detections: {format_count(len(self), 'head')}>"

    @overload
    def plot(self, image: str | PathLike[str] | NDArray[Any], color: Color = ...) -> ImageArray: ...
    @overload
    def plot(self, image: Image.Image, color: Color = ...) -> Image.Image: ...
    def plot(self, image: ImageLike, color: Color = "bgr") -> ImageArray | Image.Image:
        """Outline each head on a copy of `image`, and label it with its track ID or, if untracked, its score.

        Args:
            image: A path, an array or a PIL image.
            color: The channel order of an input array and of the returned array.

        Returns:
            A PIL image for a PIL image, and otherwise an (H, W, 3) uint8 array.

        Raises:
            InputError: `image` cannot be decoded or converted.
        """
        pairs = zip(self.ids.tolist(), self.scores.tolist(), strict=True)
        labels = [f"{score:.2f}" if track_id < 0 else str(track_id) for track_id, score in pairs]
        return _draw_on_copy(image, color, lambda canvas: draw_boxes(canvas, self.xyxy, self.ids, labels))

    @overload
    def blur(self, image: str | PathLike[str] | NDArray[Any], color: Color = ...) -> ImageArray: ...
    @overload
    def blur(self, image: Image.Image, color: Color = ...) -> Image.Image: ...
    def blur(self, image: ImageLike, color: Color = "bgr") -> ImageArray | Image.Image:
        """Blur each head and a margin around it on a copy of `image`. The interface is that of `plot`."""
        return _draw_on_copy(image, color, lambda canvas: blur_boxes(canvas, self.xyxy))

    def to_supervision(self) -> supervision.Detections:
        """Convert to `supervision.Detections` of class 0, "head". `tracker_id` is None if all heads are untracked.

        Raises:
            UnavailableError: supervision is not installed.
        """
        try:
            import supervision
        except ImportError as error:
            raise UnavailableError(
                f"to_supervision needs supervision ({error}): run pip install supervision"
            ) from error
        is_untracked = len(self) > 0 and bool((self.ids < 0).all())
        return supervision.Detections(
            xyxy=self.xyxy.copy(),
            confidence=self.scores.copy(),
            class_id=np.zeros(len(self), int),
            tracker_id=None if is_untracked else self.ids.copy(),
            data={"class_name": np.full(len(self), "head"), "detected": self.detected.copy()},
        )


def _draw_on_copy(image: ImageLike, color: Color, draw: Callable[[ImageArray], None]) -> ImageArray | Image.Image:
    canvas = as_image(image, color)
    if isinstance(image, np.ndarray) and np.may_share_memory(canvas, image):
        canvas = canvas.copy()
    draw(canvas)
    if isinstance(image, Image.Image):
        return Image.fromarray(as_image(canvas, "rgb"))
    return as_image(canvas, color)  # swapping the channels is its own inverse
