"""The base class of the GPU backends: an LRU cache of execution plans, keyed by input shape."""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from edgeheads.backends.base import Backend, BackendOptions

Shape = tuple[int, ...]
Plan = TypeVar("Plan", bound=Callable[[NDArray[np.uint8]], NDArray[np.float32]])


class ShapeCachingBackend(Backend, Generic[Plan]):
    """A backend that keeps one execution plan for each recently used input shape.

    A plan is a callable that owns the buffers of its shape, and returns an array that no later call overwrites. A lock
    serializes inference, because threads use the same buffers. Their preprocessing and postprocessing still overlap.
    """

    max_cached_shapes: ClassVar[int]  # one frame needs two shapes, or three with tiles

    def __init__(self, model_path: Path, options: BackendOptions) -> None:
        super().__init__(model_path, options)
        self._lock = threading.Lock()
        self._plans: OrderedDict[Shape, Plan] = OrderedDict()

    @abstractmethod
    def _create_plan(self, shape: Shape, evicted_plan: Plan | None) -> Plan:
        """Create the plan for (N, H, W, 3) inputs. It may reuse the resources of `evicted_plan`."""

    def _infer(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        shape = pixels.shape
        with self._lock:
            if shape not in self._plans:
                is_full = len(self._plans) >= self.max_cached_shapes
                evicted_plan = self._plans.popitem(last=False)[1] if is_full else None
                self._plans[shape] = self._create_plan(shape, evicted_plan)
            self._plans.move_to_end(shape)
            return self._plans[shape](pixels)

    def _release_resources(self) -> None:
        self._plans.clear()
