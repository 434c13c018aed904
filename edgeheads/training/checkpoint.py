"""A run's resumable state, as one safetensors file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from edgeheads.model.manifest import Manifest
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import write_atomically
from edgeheads.utils.versioning import check_format_version

CHECKPOINT_FILE = "checkpoint.safetensors"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    """The state of a run. `manifest`, `steps` and `seconds` are also the file's metadata keys.

    Attributes:
        manifest: The description of the model in training.
        tensors: The result of `Trainer.get_state`.
        steps: The number of completed steps.
        seconds: The part of the time budget that is spent.
    """

    manifest: Manifest
    tensors: dict[str, Tensor]
    steps: int = 0
    seconds: float = 0.0

    def save(self, directory: Path) -> None:
        """Replace the checkpoint file in `directory` atomically."""
        fields = {"format_version": FORMAT_VERSION, "steps": self.steps, "seconds": self.seconds}
        metadata = {name: str(value) for name, value in fields.items()} | {"manifest": self.manifest.to_json()}
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.tensors.items()}
        write_atomically(directory / CHECKPOINT_FILE, save(tensors, metadata))

    @classmethod
    def load(cls, directory: Path) -> Checkpoint:
        """Read the checkpoint file in `directory`.

        Raises:
            InputError: The file is missing or corrupt, or has a newer format.
        """
        path = directory / CHECKPOINT_FILE
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                check_format_version(int(metadata["format_version"]), FORMAT_VERSION)
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            manifest = Manifest.from_json(metadata["manifest"], path)
            return cls(manifest, tensors, int(metadata["steps"]), float(metadata["seconds"]))
        except (OSError, KeyError, ValueError, SafetensorError) as error:
            raise InputError(f"{path}: cannot resume: {error}") from error
