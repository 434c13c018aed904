"""Regions that the user adds to the detected ones, and their JSON file."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from edgeheads.utils.errors import InputError

Box = tuple[float, float, float, float]

_TIME_TOLERANCE_SECONDS = 0.005  # the review page rounds times to 0.01 s


class AddedBox(BaseModel):
    """A region to blur during an interval.

    Attributes:
        box: Left, top, right and bottom, in pixels of the upright frame.
        start: Seconds since the first frame.
        end: The inclusive end in seconds, or None for the end of the video.
        end_box: The box at `end`, to which `box` moves linearly, or None for a static box.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    box: Box
    start: float = Field(0, ge=0)
    end: float | None = None
    end_box: Box | None = None

    @model_validator(mode="after")
    def _validate_extent(self) -> AddedBox:
        for left, top, right, bottom in filter(None, (self.box, self.end_box)):
            if right - left <= 1 or bottom - top <= 1:
                raise ValueError(
                    f"a box must be [left, top, right, bottom] in pixels, not {[left, top, right, bottom]}"
                )
        if self.end is not None and self.end < self.start:
            raise ValueError(f"end ({self.end}) must not precede start ({self.start})")
        if self.end_box and (self.end is None or self.end == self.start):
            raise ValueError("end_box needs an end after start")
        return self

    def contains_time(self, time: float) -> bool:
        """Return whether the box applies at `time`, in seconds since the first frame."""
        end = math.inf if self.end is None else self.end
        return self.start - _TIME_TOLERANCE_SECONDS <= time <= end + _TIME_TOLERANCE_SECONDS

    def interpolate_box(self, time: float | None) -> Sequence[float]:
        """Return left, top, right and bottom at `time`. None gives `box`."""
        if time is None or self.end_box is None or self.end is None:
            return self.box
        fraction = (time - self.start) / (self.end - self.start)
        return [first + fraction * (last - first) for first, last in zip(self.box, self.end_box, strict=True)]


class _BoxFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    boxes: list[AddedBox]


def read_added_boxes(path: Path) -> list[AddedBox]:
    """Read `{"version": 1, "boxes": [...]}`, the list alone, or one entry.

    Raises:
        InputError: If the file is malformed. The message names the entry.
        OSError: If the file cannot be read.
    """
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and "box" in content:  # a single entry, as copied from the review page
            content = [content]
        return _BoxFile.model_validate(content if isinstance(content, dict) else {"boxes": content}).boxes
    except ValidationError as error:
        first = error.errors()[0]
        location = ".".join(map(str, first["loc"]))
        raise InputError(f"{path}: {location}: {first['msg'].removeprefix('Value error, ')}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error


def check_added_boxes(boxes: Sequence[AddedBox], frame_size: Sequence[int], last_time: float = math.inf) -> None:
    """Raise `InputError` for a box that would blur nothing, given the input's size and its last frame's time."""
    width, height = frame_size
    for added in boxes:
        left, top, right, bottom = added.box
        if not added.end_box and (left >= width or top >= height or right <= 0 or bottom <= 0):
            raise InputError(f"the added box {list(added.box)} is outside the {width}x{height} frame")
        if added.start > last_time + _TIME_TOLERANCE_SECONDS:
            raise InputError(f"an added box has start={added.start:g}, but the last frame is at {last_time:.2f} s")
