"""Decoded training images and their labels, stored on the training device so that no data loader limits throughput."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edgeheads.environment.opencv import cv2
from edgeheads.imaging import read_image
from edgeheads.labels import Sample
from edgeheads.training.config import DatasetConfig, TrainingConfig
from edgeheads.utils.concurrency import count_usable_cores, map_ordered
from edgeheads.utils.errors import InputError
from edgeheads.utils.progress import ProgressCallback, report_progress

PYRAMID_LEVEL_COUNT = 3  # full, half and quarter size, so that downscaling need not alias
MEMORY_FRACTIONS = {"cuda": 0.55, "cpu": 0.35}
BYTES_PER_PIXEL = 4

log = logging.getLogger(__name__)


class ImageCache:
    """Image pyramids and labels of N samples. Tensors are updated in place, as a CUDA graph requires.

    Image coordinates are in pixels of the image scaled to a long side of `size`.

    Args:
        samples: The training samples.
        datasets: The dataset of each sample.
        size: The long side of the model's input, in pixels.
        device: The training device.
        max_scale: Images are stored at up to this multiple of `size`.
        capacity: The maximum number of stored pixels. It defaults to a fraction of the device's memory.

    Attributes:
        pixels: (capacity,) BGRA pixels, each packed into an int32.
        level_shapes: (N, levels, 2) width and height of each pyramid level.
        level_offsets: (N, levels) index in `pixels` of each level of a resident image.
        pixel_counts: (N,) pixels in each pyramid, on the host.
        image_sizes: (N, 2) width and height, in image coordinates.
        labels: (rows, 5) center x, center y, width, height, and 1 for a head or 0 for an ignored region. An image's
            heads come first. `max_label_count` rows of padding follow the last image.
        label_offsets: (N,) first row of each image.
        label_counts: (N,) rows of each image that are training targets: 0 in a distillation-only dataset.
        head_counts: (N,) rows of each image that are heads, in a distillation-only dataset too.
        label_weights, teacher_weights, rotation_probabilities: (N,) settings of each image's dataset.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        datasets: Sequence[DatasetConfig],
        size: int,
        device: torch.device,
        max_scale: float = TrainingConfig.cache_scale,
        capacity: int | None = None,
    ) -> None:
        def upload(values: object, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.as_tensor(values, dtype=dtype, device=device)

        self.device = device
        self._samples = samples
        source_sizes = np.array([(sample.width, sample.height) for sample in samples])
        scales = size / source_sizes.max(1, keepdims=True)
        stored_sizes = source_sizes * np.minimum(1, max_scale * scales)
        level_shapes = [np.maximum(2, np.rint(stored_sizes / 2**level)) for level in range(PYRAMID_LEVEL_COUNT)]
        self._level_shapes = np.stack(level_shapes, 1).astype(np.int64)
        self._level_areas = self._level_shapes.prod(2)
        self.pixel_counts = self._level_areas.sum(1)
        self.image_sizes = upload(source_sizes * scales)
        self.level_shapes = upload(self._level_shapes, torch.long)
        self.level_offsets = upload(np.zeros_like(self._level_areas), torch.long)
        capacity = max(capacity or _compute_capacity(device), int(self.pixel_counts.max()))
        self.pixels = torch.empty(min(capacity, int(self.pixel_counts.sum())), dtype=torch.int32, device=device)

        labels = [_encode_labels(sample, float(scale)) for sample, scale in zip(samples, scales[:, 0], strict=True)]
        row_counts = np.array([len(rows) for rows in labels])
        label_counts = row_counts * [dataset.is_supervised for dataset in datasets]
        self.max_label_count = max(1, int(label_counts.max()))
        self.labels = upload(np.concatenate([*labels, np.zeros((self.max_label_count, 5))]))
        self.label_offsets = upload(row_counts.cumsum() - row_counts, torch.long)
        self.label_counts = upload(label_counts, torch.long)
        self.head_counts = upload([len(sample.boxes) for sample in samples], torch.long)
        self.label_weights = upload([dataset.label_weight for dataset in datasets])
        self.teacher_weights = upload([dataset.teacher_weight for dataset in datasets])
        self.rotation_probabilities = upload([dataset.rotation_probability for dataset in datasets])

    @property
    def fits_all_images(self) -> bool:
        return bool(self.pixel_counts.sum() <= len(self.pixels))

    def load_images(self, image_indices: NDArray[np.intp], on_progress: ProgressCallback | None = None) -> list[int]:
        """Replace the resident images, decoding on all cores.

        Args:
            image_indices: The images to load. Their `pixel_counts` must sum to at most `len(pixels)`.
            on_progress: Receives the number of loaded images.

        Returns:
            The indices of the images that were decoded. Each other image is logged.
        """
        areas = self._level_areas[image_indices].ravel()
        offsets = np.zeros_like(self._level_areas)
        offsets[image_indices] = (areas.cumsum() - areas).reshape(-1, PYRAMID_LEVEL_COUNT)
        worker_count = max(1, count_usable_cores() // _count_local_processes())
        results = zip(image_indices, map_ordered(self._decode_pyramid, image_indices, worker_count), strict=True)
        decoded_indices = []
        for index, pyramid in report_progress(results, len(image_indices), "Loading images", on_progress):
            if pyramid is not None:
                self.pixels[offsets[index, 0] :][: len(pyramid)] = torch.from_numpy(pyramid)
                decoded_indices.append(int(index))
        self.level_offsets.copy_(torch.from_numpy(offsets))
        return decoded_indices

    def _decode_pyramid(self, image_index: int) -> NDArray[np.int32] | None:
        try:
            image = cv2.cvtColor(read_image(self._samples[image_index].path), cv2.COLOR_BGR2BGRA)
        except InputError as error:
            log.warning("skipped %s", error)
            return None
        levels = []
        for shape in self._level_shapes[image_index].tolist():
            image = cv2.resize(image, shape, interpolation=cv2.INTER_AREA)
            levels.append(image.ravel())
        return np.concatenate(levels).view(np.int32)


def _encode_labels(sample: Sample, scale: float) -> NDArray[np.float64]:
    """Return the sample's rows of `ImageCache.labels`."""
    boxes = np.concatenate([sample.boxes, sample.ignored]) * scale
    is_head = np.arange(len(boxes)) < len(sample.boxes)
    return np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], is_head])


def _count_local_processes() -> int:
    """Return the number of torchrun processes that use this host's cores and memory."""
    return int(os.getenv("LOCAL_WORLD_SIZE", "1"))


def _compute_capacity(device: torch.device) -> int:
    if device.type == "cuda":
        memory_bytes = torch.cuda.mem_get_info(device)[1]
    else:
        memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _count_local_processes()
    return int(memory_bytes * MEMORY_FRACTIONS[device.type]) // BYTES_PER_PIXEL
