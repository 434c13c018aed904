"""The teacher network for knowledge distillation."""

from __future__ import annotations

import torch
from torch import Tensor

from edgeheads.model.artifacts import resolve_model_directory
from edgeheads.model.manifest import Manifest
from edgeheads.model.network import load_network
from edgeheads.training.device import move_network
from edgeheads.training.prior_grid import Predictions, PriorGrid
from edgeheads.utils.errors import InputError


class Teacher:
    """A frozen model whose predictions align with the student's priors. Its anchors may differ.

    Args:
        model: A bundled model's name, or a model directory.
        student_grid: The priors of the student.
        dtype: The precision in which the teacher runs.

    Raises:
        InputError: The model cannot be loaded, or its priors are at other positions.
    """

    def __init__(self, model: str, student_grid: PriorGrid, dtype: torch.dtype) -> None:
        model_directory, device = resolve_model_directory(model), student_grid.priors.device
        self._grid = PriorGrid(Manifest.load(model_directory), student_grid.crop_size, device)
        if not torch.equal(self._grid.priors[:, :2], student_grid.priors[:, :2]):
            raise InputError(f"teacher {model!r} must predict at the same positions as its student")
        self._network = move_network(load_network(model_directory).fused(), device).to(dtype)

    def predict_batch(self, images: Tensor) -> Predictions:
        """Return float32 predictions for (batch, crop, crop, 3) BGR `images`."""
        return self._grid.decode_output(self._network(images).float())
