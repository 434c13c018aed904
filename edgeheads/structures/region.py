"""The unit of inference: a part of a frame, and how it becomes one network input."""

from __future__ import annotations

from dataclasses import dataclass

from edgeheads.model.priors import ALIGNMENT, round_up_to_stride
from edgeheads.utils.errors import InputError


@dataclass(frozen=True)
class Region:
    """A crop of a frame, resized to `resized_shape`, of which the network receives a window of `input_shape`.

    The window is padded where it extends past the resized crop. The tiles of one scale level are windows of one
    resized crop, so that they have identical pixels where they overlap.

    Attributes:
        crop: Left, top, right and bottom, in frame pixels. Boxes are clipped to it.
        resized_shape: Height and width of the crop after resizing.
        input_shape: Height and width of the network input, in multiples of 32.
        offset: Left and top of the window, in pixels of the resized crop.
        seams: Whether an adjacent tile overlaps the left, top, right and bottom edge of the window.
        level: The scale level. Levels are merged in ascending order, which should be from coarse to fine.
        min_box_size: Boxes whose long side is shorter, in frame pixels, are dropped and left to a finer level.

    Raises:
        InputError: `crop` or `resized_shape` is empty, or `input_shape` is not aligned.
    """

    crop: tuple[int, int, int, int]
    resized_shape: tuple[int, int]
    input_shape: tuple[int, int]
    offset: tuple[int, int] = (0, 0)
    seams: tuple[bool, bool, bool, bool] = (False, False, False, False)
    level: int = 0
    min_box_size: float = 0.0

    def __post_init__(self) -> None:
        left, top, right, bottom = self.crop
        if not (0 <= left < right and 0 <= top < bottom):
            raise InputError(f"crop must have 0 <= left < right and 0 <= top < bottom, not {self.crop}")
        if min(self.resized_shape) < 1:
            raise InputError(f"resized_shape must be positive, not {self.resized_shape}")
        if any(side < 1 or side % ALIGNMENT for side in self.input_shape):
            raise InputError(f"input_shape must be positive multiples of {ALIGNMENT}, not {self.input_shape}")

    @classmethod
    def from_crop(cls, crop: tuple[int, int, int, int], scale: float = 1.0) -> Region:
        """Return the region that covers `crop` with the smallest network input.

        Args:
            crop: Left, top, right and bottom, in frame pixels.
            scale: Input pixels per frame pixel.
        """
        left, top, right, bottom = crop
        height, width = (max(1, round(side * scale)) for side in (bottom - top, right - left))
        return cls(crop, (height, width), (round_up_to_stride(height), round_up_to_stride(width)))
