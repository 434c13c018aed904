"""From labeled images to a model directory: initialize, train, validate, choose the confidence threshold, export."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save
from torch import distributed

from edgeheads.evaluation import Metrics
from edgeheads.model.architecture import ARCHITECTURES
from edgeheads.model.artifacts import MANIFEST_FILE, WEIGHTS_FILE, resolve_model_directory
from edgeheads.model.manifest import Manifest
from edgeheads.model.network import Network, load_network
from edgeheads.pipeline.detector import Detector
from edgeheads.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from edgeheads.training.config import DEFAULT_INIT, DEFAULT_TEMPORAL_CONF_RATIO, TrainingConfig
from edgeheads.training.dataset import DatasetSplits, load_datasets
from edgeheads.training.device import select_device
from edgeheads.training.ema import average_weights
from edgeheads.training.model_expansion import expand_model
from edgeheads.training.training_loop import run_training_loop
from edgeheads.training.validation import validate_model
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import write_atomically
from edgeheads.utils.progress import ProgressCallback


def train_model(config: TrainingConfig, on_progress: ProgressCallback | None = None) -> dict[Path, Metrics]:
    """Train a model, and write it to `config.out`. Under torchrun, only rank 0 writes and reports.

    Args:
        config: The settings.
        on_progress: Receives the progress of each phase.

    Returns:
        The metrics of each validation split that has heads, by dataset path.

    Raises:
        InputError: `config.out` contains a model or an unfinished run, or a dataset, model or checkpoint is unusable.
        UnavailableError: The requested device is missing.
        EdgeheadsError: Training diverged, or an export check failed.
    """
    if (config.out / MANIFEST_FILE).exists():
        raise InputError(f"{config.out} already contains a model: choose another output directory")
    if not config.resume and (config.out / CHECKPOINT_FILE).exists():
        raise InputError(f"{config.out} contains an unfinished run: pass --resume, or choose another output directory")
    device, is_main_process = select_device(config.device), int(os.getenv("RANK", "0")) == 0
    on_progress = on_progress if is_main_process else None
    splits = load_datasets(config.datasets, config.classes, on_progress)
    with _configure_torch(device):
        torch.manual_seed(config.seed)
        network, checkpoint = _initialize_run(config, splits)
        initial_network = copy.deepcopy(network)
        config.out.mkdir(parents=True, exist_ok=True)
        network = run_training_loop(network, checkpoint, splits, config, device, on_progress)
    torch.cuda.empty_cache()
    if not is_main_process:
        return {}
    if config.init_average_fraction:
        average_weights(network, initial_network, config.init_average_fraction)
    _save_model(network, _set_thresholds(checkpoint.manifest, config.conf, config), config.out)
    (config.out / CHECKPOINT_FILE).unlink()

    detector = Detector(config.out, "reference")
    conf, metrics = validate_model(detector, splits.validation, config.conf, on_progress)
    _set_thresholds(checkpoint.manifest, conf, config).save(config.out)
    if config.export:
        from edgeheads.export.pipeline import export_model  # requires ONNX

        validation_samples = [sample for samples in splits.validation.values() for sample in samples]
        check_samples = validation_samples or splits.supervised_samples
        export_model(config.out, splits.train, check=check_samples or None, on_progress=on_progress)
    return metrics


@contextmanager
def _configure_torch(device: torch.device) -> Iterator[None]:
    """Set up PyTorch's process-wide state for training, and restore it and the random generators afterward."""
    is_cuda = device.type == "cuda"
    with ExitStack() as stack:
        if is_cuda:
            stack.enter_context(torch.cuda.device(device))
        stack.enter_context(torch.random.fork_rng([device.index] if is_cuda else []))
        stack.enter_context(torch.backends.cudnn.flags(enabled=True, benchmark=True))
        if "RANK" in os.environ:
            distributed.init_process_group("nccl" if is_cuda else "gloo")
            stack.callback(distributed.destroy_process_group)
        yield


def _initialize_run(config: TrainingConfig, splits: DatasetSplits) -> tuple[Network, Checkpoint]:
    """Return the network and the starting state. A resumed run needs initial weights only for averaging."""
    if not config.resume:
        network, manifest = _create_initial_model(config, splits)
        return network, Checkpoint(manifest, {})
    checkpoint = Checkpoint.load(config.out)
    if not config.init_average_fraction:
        return Network(checkpoint.manifest.architecture), checkpoint
    network, _ = _create_initial_model(config, splits)
    if network.architecture != checkpoint.manifest.architecture:
        raise InputError(
            f"{config.out}: cannot resume: init {config.init!r} differs from the checkpoint's architecture"
        )
    return network, checkpoint


def _create_initial_model(config: TrainingConfig, splits: DatasetSplits) -> tuple[Network, Manifest]:
    if config.architecture and not config.init:
        architecture, size = ARCHITECTURES[config.architecture], config.size or Manifest.size
        anchors = splits.compute_anchors(architecture.anchor_count, size, config.seed)
        temporal_conf = round(Manifest.conf * DEFAULT_TEMPORAL_CONF_RATIO, 3)
        return Network(architecture), Manifest(architecture, anchors, size, temporal_conf=temporal_conf)
    model_directory = resolve_model_directory(config.init or DEFAULT_INIT)
    network, manifest = load_network(model_directory), Manifest.load(model_directory)
    if config.architecture:
        network = expand_model(network, ARCHITECTURES[config.architecture])
    return network, replace(manifest, architecture=network.architecture, size=config.size or manifest.size)


def _set_thresholds(manifest: Manifest, conf: float | None, config: TrainingConfig) -> Manifest:
    """Return a copy of `manifest` with `conf`, unless that is None, and the corresponding `temporal_conf`."""
    conf = manifest.conf if conf is None else conf
    if config.temporal_conf_ratio:
        temporal_conf = conf * config.temporal_conf_ratio
    else:
        temporal_conf = conf * manifest.temporal_conf / manifest.conf
    return replace(manifest, conf=conf, temporal_conf=min(1.0, round(temporal_conf, 3)))


def _save_model(network: Network, manifest: Manifest, output_directory: Path) -> None:
    """Write convolution weights in float16, and vectors in float32."""
    weights = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).contiguous()
        for name, tensor in network.state_dict().items()
    }
    write_atomically(output_directory / WEIGHTS_FILE, save(weights))
    manifest.save(output_directory)
