"""Loading the datasets of a run, and dividing them into training and validation samples."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeheads.imaging import read_image_size
from edgeheads.imaging.discovery import find_images
from edgeheads.labels import MissingSplitError, Sample, load_labels
from edgeheads.model.priors import Anchors
from edgeheads.ops.anchors import kmeans_anchors
from edgeheads.training.config import DatasetConfig
from edgeheads.utils.concurrency import count_usable_cores, map_ordered
from edgeheads.utils.errors import InputError
from edgeheads.utils.progress import ProgressCallback, report_progress

HOLDOUT_INTERVAL = 10
LABEL_SUFFIXES = frozenset({".json", ".odgt", ".txt", ".xml", ".yaml", ".yml"})

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DatasetSplits:
    """The samples of a run.

    Attributes:
        train: The N training samples of all datasets.
        train_datasets: The dataset of each training sample.
        sampling_weights: (N,) relative sampling frequencies.
        validation: The validation samples, by dataset path.
    """

    train: list[Sample]
    train_datasets: list[DatasetConfig]
    sampling_weights: NDArray[np.float64]
    validation: dict[Path, list[Sample]]

    @property
    def supervised_samples(self) -> list[Sample]:
        """The training samples whose labels count in the loss."""
        pairs = zip(self.train, self.train_datasets, strict=True)
        return [sample for sample, dataset in pairs if dataset.is_supervised]

    def compute_anchors(self, anchor_count: int, size: int, seed: int) -> Anchors:
        """Cluster the head sizes by IoU k-means, in pixels at a long side of `size`.

        Raises:
            InputError: There are fewer than `anchor_count` distinct head sizes.
        """
        if not _contains_heads(self.supervised_samples):
            raise InputError("training from scratch requires heads in a dataset with a positive label_weight")
        head_sizes = np.concatenate([sample.compute_head_sizes(size) for sample in self.supervised_samples])
        anchors = kmeans_anchors(head_sizes, k=anchor_count, seed=seed)
        return tuple((round(width, 1), round(height, 1)) for width, height in anchors.tolist())


def load_datasets(
    datasets: Sequence[DatasetConfig],
    classes: Collection[str] | None = None,
    on_progress: ProgressCallback | None = None,
) -> DatasetSplits:
    """Read the `train` split of each dataset, and the `val` split of those that validate.

    If no `val` split has heads, every tenth training image of the validating datasets is held out instead.

    Args:
        datasets: The datasets. A path may occur more than once, with different settings.
        classes: The label classes that are heads. None selects them by name.
        on_progress: Receives the progress of each dataset.

    Raises:
        InputError: A dataset cannot be read, or there are neither heads nor distillation-only images.
    """
    supervised_paths = {dataset.path for dataset in datasets if dataset.is_supervised}
    train = {
        path: load_labels(path, "train", classes, on_progress=on_progress)
        if path in supervised_paths or not is_unlabeled_directory(path)
        else _load_unlabeled_images(path, on_progress)
        for path in dict.fromkeys(dataset.path for dataset in datasets)
    }
    validating = {
        dataset.path: train[dataset.path] for dataset in datasets if dataset.validate and dataset.is_supervised
    }
    validation = {
        path: samples
        for path, train_samples in validating.items()
        if (samples := _load_validation_split(path, train_samples, classes, on_progress))
    }
    if not any(map(_contains_heads, validation.values())):
        holdout = slice(HOLDOUT_INTERVAL - 1, None, HOLDOUT_INTERVAL)
        for path, samples in validating.items():
            if held_out := samples[holdout]:
                log.info("%s: holding out %d of %d images for validation", path, len(held_out), len(samples))
                validation[path] = held_out
                del samples[holdout]

    samples = [sample for dataset in datasets for sample in train[dataset.path]]
    if all(dataset.is_supervised for dataset in datasets) and not _contains_heads(samples):
        raise InputError(f"no heads to train on in {', '.join(map(str, train))}")
    sample_datasets = [dataset for dataset in datasets for _ in train[dataset.path]]
    weights = [dataset.weight / len(train[dataset.path]) if dataset.weight else 1.0 for dataset in sample_datasets]
    return DatasetSplits(samples, sample_datasets, np.array(weights), validation)


def _contains_heads(samples: list[Sample]) -> bool:
    return any(len(sample.boxes) for sample in samples)


def is_unlabeled_directory(path: Path) -> bool:
    """Return whether `path` is a directory without any label file."""
    return path.is_dir() and not any(child.suffix.lower() in LABEL_SUFFIXES for child in path.rglob("*"))


def _load_unlabeled_images(directory: Path, on_progress: ProgressCallback | None) -> list[Sample]:
    no_boxes = np.zeros((0, 4), np.float32)

    def load_sample(path: Path) -> Sample | None:
        try:
            width, height = read_image_size(path)
        except InputError as error:
            log.warning("skipped %s", error)
            return None
        return Sample(path, width, height, no_boxes, no_boxes)

    paths = find_images([str(directory)], log.warning)
    results = map_ordered(load_sample, paths, count_usable_cores())
    samples = [sample for sample in report_progress(results, len(paths), "Reading image sizes", on_progress) if sample]
    if not samples:
        raise InputError(f"{directory}: the directory contains no readable image")
    return samples


def _load_validation_split(
    path: Path, train_samples: list[Sample], classes: Collection[str] | None, on_progress: ProgressCallback | None
) -> list[Sample]:
    """Return the `val` samples that are not also training samples."""
    try:
        samples = load_labels(path, "val", classes, on_progress=on_progress)
    except MissingSplitError:
        return []
    train_paths = {sample.path for sample in train_samples}
    return [sample for sample in samples if sample.path not in train_paths]
