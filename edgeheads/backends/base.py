"""The backend interface: a batch of uint8 images in, the network's raw output out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from edgeheads.model.manifest import Manifest
from edgeheads.utils.errors import InputError, UnavailableError

BackendName = Literal["auto", "tensorrt", "cuda", "triton", "cpu", "reference"]
Precision = Literal["int8", "fp16", "fp32"]

PRECISIONS: tuple[Precision, ...] = get_args(Precision)


@dataclass(frozen=True)
class BackendOptions:
    """The settings that a backend needs before it loads a model.

    Attributes:
        precision: The numeric precision. None selects the backend's default, or that of a standalone ONNX file.
        threads: The number of CPU threads that run the network. None selects the default. GPU backends ignore it.
        input_size: The long side of a resized frame, in pixels. None selects the manifest's `size`. GPU backends warm
            up at this size, and TensorRT builds its engine for it.
        max_batch_size: The largest number of images in one call.

    Raises:
        InputError: `precision` is unknown, or `max_batch_size` is less than 1.
    """

    precision: Precision | None = None
    threads: int | None = None
    input_size: int | None = None
    max_batch_size: int = 1

    def __post_init__(self) -> None:
        if self.precision not in (None, *PRECISIONS):
            raise InputError(f"precision must be one of {', '.join(PRECISIONS)}, not {self.precision!r}")
        if self.max_batch_size < 1:
            raise InputError(f"max_batch_size must be at least 1, not {self.max_batch_size!r}")


DEFAULT_OPTIONS = BackendOptions()


class Backend(ABC):
    """One model, loaded in one runtime.

    A subclass converts its libraries' exceptions to `EdgeheadsError`, the only type on which "auto" tries the next
    backend.

    Args:
        model_path: A model directory or a standalone ONNX file.
        options: The precision, the thread count and the input limits.

    Attributes:
        precision: The precision in use.
        manifest: The model's manifest.
        max_batch_size: The largest batch that a caller may pass.

    Raises:
        UnavailableError: The backend cannot run on this system, or does not support the precision.
        InputError: The model is invalid.
    """

    name: ClassVar[BackendName]
    supported_precisions: ClassVar[tuple[Precision, ...]]  # the first is the default
    supports_onnx_files: ClassVar[bool] = True
    manifest: Manifest

    def __init__(self, model_path: Path, options: BackendOptions = DEFAULT_OPTIONS) -> None:
        self.precision = self.resolve_precision(options.precision)
        self.max_batch_size = options.max_batch_size
        self._is_closed = False
        if not self.supports_onnx_files and not model_path.is_dir():
            raise InputError(
                f"{model_path}: the {self.name} backend needs a model directory, not a standalone ONNX file"
            )
        self.check_availability()

    @classmethod
    @abstractmethod
    def check_availability(cls) -> None:
        """Check the packages and devices that the backend needs, without loading a model.

        Raises:
            UnavailableError: A requirement is missing. The message says how to install it.
        """

    @classmethod
    def resolve_precision(cls, precision: str | None) -> Precision:
        """Return `precision`, or the backend's default if it is None.

        Raises:
            UnavailableError: The backend does not support `precision`.
        """
        for supported in cls.supported_precisions:
            if precision in (None, supported):
                return supported
        raise UnavailableError(f"the {cls.name} backend runs {' or '.join(cls.supported_precisions)}, not {precision}")

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Run the network. This method is thread-safe.

        Args:
            pixels: (N, H, W, 3) BGR images. H and W are multiples of 32, and N is at most `max_batch_size`.

        Returns:
            (N, priors, 5) raw output, as `edgeheads.model.priors` describes it. No later call overwrites it.

        Raises:
            UnavailableError: The backend is closed, or its device failed.
        """
        if self._is_closed:
            raise UnavailableError(f"the {self.name} backend is closed")
        return self._infer(pixels)

    def prepare(self, height: int, width: int) -> None:
        """Warm up for inputs of this padded size, in pixels, so that the first one has no setup latency."""
        self(np.zeros((1, height, width, 3), np.uint8))

    def close(self) -> None:
        """Release the model and its device memory. No call may be in progress. Closing again has no effect."""
        if not self._is_closed:
            self._is_closed = True
            self._release_resources()

    @abstractmethod
    def _infer(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Implement `__call__` for an open backend."""

    @abstractmethod
    def _release_resources(self) -> None:
        """Drop every reference to sessions, weights and buffers. `close` calls this once."""
