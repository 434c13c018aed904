"""Random tensors for image sampling and augmentation."""

from __future__ import annotations

import math

import torch
from torch import Tensor


class RandomTensors:
    """Samples tensors of one `shape` from the default generator of `device`. Methods are named as in `numpy.random`."""

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self._shape, self._device = shape, device

    def uniform(self, low: float = 0.0, high: float = 1.0, trailing_shape: tuple[int, ...] = ()) -> Tensor:
        """Sample from [low, high), with `trailing_shape` appended to the shape."""
        return torch.empty(self._shape + trailing_shape, device=self._device).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        """Sample from [low, high), uniformly in the logarithm."""
        return self.uniform(math.log(low), math.log(high)).exp()

    def select_with_probability(
        self, probability: Tensor | float, value: Tensor | float, default: Tensor | float
    ) -> Tensor:
        """Take each element from `value` with `probability`, and otherwise from `default`."""
        return torch.where(self.uniform() < probability, value, default)
