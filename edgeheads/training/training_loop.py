"""The training loop: the budget, checkpoints, cache refills and the divergence check."""

from __future__ import annotations

import logging
import math
import time
from dataclasses import replace

import numpy as np
import torch
from torch import distributed

from edgeheads.model.network import Network
from edgeheads.training.checkpoint import Checkpoint
from edgeheads.training.config import TrainingConfig
from edgeheads.training.dataset import DatasetSplits
from edgeheads.training.device import EAGER_STEP_COUNT
from edgeheads.training.image_cache import ImageCache
from edgeheads.training.sampler import ImageSampler
from edgeheads.training.trainer import Trainer
from edgeheads.utils.errors import EdgeheadsError
from edgeheads.utils.progress import ProgressCallback

CHECKPOINT_INTERVAL_SECONDS = 60.0
REFILL_INTERVAL_SECONDS = 600.0
UNTIMED_STEP_COUNT = EAGER_STEP_COUNT + 1  # compilation and graph capture do not count against the time budget
LOSS_READ_INTERVALS = {"cpu": 1, "cuda": 8}  # steps; reading the loss leaves a GPU idle until the next launch

log = logging.getLogger(__name__)


def run_training_loop(
    network: Network,
    checkpoint: Checkpoint,
    splits: DatasetSplits,
    config: TrainingConfig,
    device: torch.device,
    on_progress: ProgressCallback | None = None,
) -> Network:
    """Train until the budget is spent. This seeds PyTorch's generators. Only rank 0 writes checkpoints.

    Args:
        network: The network, which is trained in place.
        checkpoint: The state to start from. A new run's has no tensors.
        splits: The samples.
        config: The settings.
        device: The training device.
        on_progress: Receives the progress of image loading and of training.

    Returns:
        The moving average of the network, on the CPU.

    Raises:
        EdgeheadsError: The loss is not finite. The last checkpoint is from before that step.
    """
    rank = distributed.get_rank() if distributed.is_initialized() else 0
    generator = np.random.default_rng([config.seed, rank, checkpoint.steps])
    torch.manual_seed(int(generator.integers(2**62)))
    cache = ImageCache(splits.train, splits.train_datasets, checkpoint.manifest.size, device, config.cache_scale)
    sampler = ImageSampler(cache, splits.sampling_weights)
    sampler.refill_cache(generator, on_progress)
    trainer = Trainer(network, checkpoint.manifest, sampler, config)
    state = trainer.get_state()
    for name, tensor in checkpoint.tensors.items():
        state[name].copy_(tensor)

    step_count, loss = checkpoint.steps, math.nan
    elapsed_seconds = last_save_seconds = last_refill_seconds = checkpoint.seconds
    progress = _broadcast_progress(config.compute_progress(step_count, elapsed_seconds), device)
    while progress < 1:
        start_time = time.monotonic()
        trainer.run_step(step_count, progress)
        step_count += 1
        is_timed = step_count - checkpoint.steps > UNTIMED_STEP_COUNT
        if not is_timed or step_count % LOSS_READ_INTERVALS[device.type] == 0:
            loss = _read_loss(trainer, step_count)
        if is_timed:
            elapsed_seconds += time.monotonic() - start_time
        progress = _broadcast_progress(config.compute_progress(step_count, elapsed_seconds), device)
        if on_progress:
            on_progress(f"Training, loss {loss:.3f}", progress, 1.0)
        if rank == 0 and (progress == 1 or elapsed_seconds - last_save_seconds >= CHECKPOINT_INTERVAL_SECONDS):
            loss = _read_loss(trainer, step_count)
            replace(checkpoint, tensors=state, steps=step_count, seconds=elapsed_seconds).save(config.out)
            last_save_seconds = elapsed_seconds
            log.info("step %d, %.0f s, loss %.3f", step_count, elapsed_seconds, loss)
        if not cache.fits_all_images and elapsed_seconds - last_refill_seconds >= REFILL_INTERVAL_SECONDS:
            sampler.refill_cache(generator, on_progress)
            last_refill_seconds = elapsed_seconds
    return trainer.ema.network.cpu()


def _read_loss(trainer: Trainer, step_count: int) -> float:
    """Synchronize with the device. The loss is a moving average, so one non-finite step keeps it non-finite."""
    loss = trainer.mean_loss.item()
    if not math.isfinite(loss):
        raise EdgeheadsError(f"training diverged: the loss is {loss} after {step_count} steps: lower the learning rate")
    return loss


def _broadcast_progress(progress: float, device: torch.device) -> float:
    """Return rank 0's progress: every process must use the same learning rate, and stop at the same step."""
    if not distributed.is_initialized():
        return progress
    progress_tensor = torch.tensor(progress, dtype=torch.float64, device=device)
    distributed.broadcast(progress_tensor, 0)
    return progress_tensor.item()
