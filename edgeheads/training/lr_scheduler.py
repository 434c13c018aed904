"""The learning rate schedule: a linear warmup, multiplied by a cosine or linear decay."""

from __future__ import annotations

import math

from edgeheads.training.config import TrainingConfig

WARMUP_OFFSET = 1e-3  # of the run; gives the first step a positive learning rate


def compute_learning_rate(config: TrainingConfig, progress: float) -> float:
    """Return the learning rate when the fraction `progress` of the budget is spent."""
    warmup = min(1.0, (progress + WARMUP_OFFSET) / config.optimizer.warmup_fraction)
    decay = 1 - progress if config.schedule == "linear" else (1 + math.cos(math.pi * progress)) / 2
    final_fraction = config.optimizer.final_rate_fraction
    return config.peak_learning_rate * warmup * (final_fraction + (1 - final_fraction) * decay)
