"""The options of detectors and streams: their defaults and their validation.

The Python interface, the CLI and the service config all take their defaults from here. The CLI imports this module at
startup, so it must not import NumPy or OpenCV at run time.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import datetime
from numbers import Integral, Real
from typing import TYPE_CHECKING

from edgeheads.utils.errors import InputError

if TYPE_CHECKING:
    from pathlib import Path

    from edgeheads.backends.base import BackendName, Precision
    from edgeheads.inference.tiling import TileMode

MIN_SIZE = 32  # one cell of the coarsest pyramid level
MAX_SIZE = 4096  # memory grows with the square of `size`; tiling handles larger frames in constant memory
MAX_THREADS = 1024
MAX_LOOKAHEAD_SECONDS = 10.0  # every frame of this interval is held in memory
MIN_FPS, MAX_FPS = 0.001, 1000
ROTATIONS = (0, 90, 180, 270)
MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS = 0.05, 86_400
MAX_CAPTURE_SIDE = 16_384
_BLUR_CONF_RATIO = 0.5


@dataclass(frozen=True)
class DetectorOptions:
    """The arguments of `Detector`, which documents them. None selects the model's or the backend's default.

    `open_backend` validates `model`, `backend` and `precision`.

    Raises:
        InputError: `size`, `conf`, `tile` or `threads` is invalid.
    """

    model: str | Path = "nano"
    backend: BackendName = "auto"
    precision: Precision | None = None
    size: int | None = None
    conf: float | None = None
    tile: TileMode = "auto"
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.tile not in ("auto", True, False):
            raise InputError(f"tile must be 'auto', True or False, not {self.tile!r}")
        validate_size(self.size)
        _validate_optional_integer("threads", self.threads, 1, MAX_THREADS)
        validate_conf(self.conf)


@dataclass(frozen=True)
class StreamOptions:
    """The serializable arguments of `Detector.stream`, which documents them.

    Raises:
        InputError: A value is out of range, or needs the tracker while `temporal` is false.
    """

    temporal: bool = True
    detect_every: int = 1
    lookahead: float = 0.0
    fps: float | None = None
    rotate: int = 0
    start_time: datetime | None = None
    ca_file: str | os.PathLike[str] | None = None
    capture_size: tuple[int, int] | None = None
    interval: float | None = None

    def __post_init__(self) -> None:
        self._validate_source_options()
        if not isinstance(self.detect_every, Integral) or self.detect_every < 1:
            raise InputError(f"detect_every must be an integer of at least 1, not {self.detect_every!r}")
        if not _is_in_range(self.lookahead, 0, MAX_LOOKAHEAD_SECONDS):
            raise InputError(f"lookahead must be from 0 to {MAX_LOOKAHEAD_SECONDS:g} seconds, not {self.lookahead!r}")
        if self.fps is not None and not _is_in_range(self.fps, MIN_FPS, MAX_FPS):
            raise InputError(f"fps must be from {MIN_FPS} to {MAX_FPS}, not {self.fps!r}")
        if not self.temporal and (self.detect_every > 1 or self.lookahead):
            raise InputError(
                "detect_every and lookahead need the temporal tracker: "
                f"got detect_every={self.detect_every}, lookahead={self.lookahead} and temporal={self.temporal}"
            )

    def _validate_source_options(self) -> None:
        if not isinstance(self.rotate, Integral) or self.rotate not in ROTATIONS:
            raise InputError(f"rotate must be 0, 90, 180 or 270 degrees clockwise, not {self.rotate!r}")
        if self.start_time is not None and not (
            isinstance(self.start_time, datetime) and 1900 < self.start_time.year < 9000
        ):
            raise InputError(f"start_time must be a datetime in the years 1901 to 8999, not {self.start_time!r}")
        if self.ca_file is not None and not isinstance(self.ca_file, str | os.PathLike):
            raise InputError(f"ca_file must be a path, not {self.ca_file!r}")
        if (size := self.capture_size) is not None and not (
            isinstance(size, tuple | list)
            and len(size) == 2
            and all(isinstance(side, Integral) and 1 <= side <= MAX_CAPTURE_SIDE for side in size)
        ):
            raise InputError(f"capture_size must be a width and a height from 1 to {MAX_CAPTURE_SIDE}, not {size!r}")
        if self.interval is not None and not _is_in_range(self.interval, MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS):
            raise InputError(
                f"interval must be from {MIN_INTERVAL_SECONDS} to {MAX_INTERVAL_SECONDS} seconds, not {self.interval!r}"
            )


def compute_blur_conf(conf: float) -> float:
    """Return the score threshold for blurring, given the threshold `conf` for counting.

    It is lower because, for privacy, a false negative costs more than a false positive.
    """
    return conf * _BLUR_CONF_RATIO


def validate_conf(conf: object) -> None:
    """Raise `InputError` unless `conf` is None or a number from 0 to 1."""
    if conf is not None and not _is_in_range(conf, 0, 1):
        raise InputError(f"conf must be a number from 0 to 1, not {conf!r}")


def validate_size(size: object) -> None:
    """Raise `InputError` unless `size` is None or an integer from `MIN_SIZE` to `MAX_SIZE`."""
    _validate_optional_integer("size", size, MIN_SIZE, MAX_SIZE)


def _validate_optional_integer(name: str, value: object, minimum: int, maximum: int) -> None:
    if value is not None and not (isinstance(value, Integral) and minimum <= int(value) <= maximum):
        raise InputError(f"{name} must be an integer from {minimum} to {maximum}, not {value!r}")


def _is_in_range(value: object, minimum: float, maximum: float) -> bool:
    return isinstance(value, Real) and minimum <= float(value) <= maximum
