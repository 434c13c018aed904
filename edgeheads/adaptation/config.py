"""The settings of an adaptation. The CLI imports this module at startup, so it must not import NumPy or OpenCV."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgeheads.pipeline.options import DetectorOptions, StreamOptions
from edgeheads.utils.errors import InputError

_LIMITS = {"minutes": (0.01, 1440), "record_minutes": (0.01, 1440), "steps": (1, 10**7), "seed": (0, 2**32)}


@dataclass(frozen=True)
class AdaptationConfig:
    """The settings of `adapt_model`.

    Attributes:
        model: The initial model: a bundled model's name, or a model directory.
        minutes: The time budget for training steps. It also determines how many frames are labeled and synthesized.
        steps: A step budget, which replaces `minutes` as the limit of training.
        record_minutes: How long to record a live camera. A camera requires it, and a recording rejects it.
        datasets: Datasets or directories of unlabeled images, whose views the model must not forget.
        size: The long side of the adapted model's input, in pixels. None selects it from the head sizes.
        fps: The frame rate of a directory of frames. It overrides a video file's timestamps.
        device: The training device. None selects CUDA where it is available.
        seed: Seeds the synthetic images and the augmentation.

    Raises:
        InputError: A value is out of range.
    """

    model: str = "nano"
    minutes: float = 5.0
    steps: int | None = None
    record_minutes: float | None = None
    datasets: tuple[Path, ...] = ()
    size: int | None = None
    fps: float | None = None
    device: Literal["cpu", "cuda"] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        DetectorOptions(size=self.size)
        StreamOptions(fps=self.fps)
        for name, (minimum, maximum) in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not minimum <= value <= maximum:
                raise InputError(f"{name} must be from {minimum} to {maximum}, not {value!r}")
