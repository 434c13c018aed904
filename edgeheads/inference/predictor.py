"""The path from images to detections on any backend: plan regions, preprocess, infer, postprocess and merge."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from edgeheads.imaging import ImageArray
from edgeheads.inference.postprocess import Candidates, decode_region, merge_regions
from edgeheads.inference.preprocess import preprocess_regions
from edgeheads.inference.tiling import TileMode, plan_regions
from edgeheads.model.manifest import Manifest
from edgeheads.structures.detections import Detections
from edgeheads.structures.region import Region
from edgeheads.utils.errors import InputError

_RegionKey = tuple[int, int]  # the index of an image, and of one of its regions


class InferenceBackend(Protocol):
    """The part of a backend that a predictor uses."""

    @property
    def manifest(self) -> Manifest: ...

    @property
    def max_batch_size(self) -> int: ...

    def __call__(self, batch: NDArray[np.uint8], /) -> NDArray[np.float32]:
        """Map (N, H, W, 3) BGR inputs to (N, priors, 5) raw outputs."""


@dataclass(frozen=True)
class StageLatencies:
    """The wall time of each stage, summed over `image_count` images. Subtract two readings to measure an interval.

    `inference_seconds` includes copies to and from a GPU, and any wait for a backend that another thread is using.
    """

    preprocess_seconds: float = 0.0
    inference_seconds: float = 0.0
    postprocess_seconds: float = 0.0
    image_count: int = 0

    def __sub__(self, other: StageLatencies) -> StageLatencies:
        return StageLatencies(
            self.preprocess_seconds - other.preprocess_seconds,
            self.inference_seconds - other.inference_seconds,
            self.postprocess_seconds - other.postprocess_seconds,
            self.image_count - other.image_count,
        )


class Predictor:
    """Detects heads in batches of images, with pre- and postprocessing on the host. It is thread-safe.

    Args:
        backend: Runs the network.
        size: The long side of the full-frame network input, in pixels.
        tile: When to add tiles: see `plan_regions`.
    """

    def __init__(self, backend: InferenceBackend, size: int, tile: TileMode = "auto") -> None:
        self.backend = backend
        self.size = size
        self.tile = tile
        self._preprocess_seconds = self._inference_seconds = self._postprocess_seconds = 0.0
        self._image_count = 0
        self._latency_lock = threading.Lock()

    @property
    def latencies(self) -> StageLatencies:
        """A snapshot of the cumulative stage times of all finished calls."""
        with self._latency_lock:
            return StageLatencies(
                self._preprocess_seconds, self._inference_seconds, self._postprocess_seconds, self._image_count
            )

    def plan_regions(self, height: int, width: int, size: int | None = None) -> tuple[Region, ...]:
        """Return the regions that cover a frame of `height` by `width` pixels. `size` overrides the predictor's."""
        return plan_regions(height, width, size or self.size, self.tile)

    def predict(
        self, images: Sequence[ImageArray], conf: float, regions: Sequence[Sequence[Region]] | None = None
    ) -> list[Detections]:
        """Detect heads. Regions with equal input shapes are batched across images, up to the backend's maximum.

        Args:
            images: Upright (H, W, 3) uint8 BGR arrays, of any sizes.
            conf: The minimum score, inclusive.
            regions: For each image, the regions to process. The default is `plan_regions`, which covers the image.

        Returns:
            For each image, its detections in image pixels, in descending order of score. Their number is not limited.

        Raises:
            InputError: `regions` does not have one entry per image, or a region extends past its image.
        """
        if regions is None:
            regions = [self.plan_regions(image.shape[0], image.shape[1]) for image in images]
        elif len(regions) != len(images):
            raise InputError(f"regions must have one entry per image: got {len(regions)} for {len(images)} images")
        manifest = self.backend.manifest
        candidates: list[dict[int, Candidates]] = [{} for _ in images]
        preprocess_seconds = inference_seconds = 0.0
        start_time = batch_start_time = perf_counter()
        for keys, batch in _generate_batches(images, regions, self.backend.max_batch_size):
            inference_start_time = perf_counter()
            outputs = self.backend(batch)
            inference_seconds += perf_counter() - inference_start_time
            preprocess_seconds += inference_start_time - batch_start_time
            for batch_index, (image_index, region_index) in enumerate(keys):
                region = regions[image_index][region_index]
                candidates[image_index][region_index] = decode_region(outputs[batch_index], region, manifest, conf)
            batch_start_time = perf_counter()
        detections = [
            merge_regions(image_regions, (image_candidates[index] for index in range(len(image_regions))), manifest)
            for image_regions, image_candidates in zip(regions, candidates, strict=True)
        ]
        total_seconds = perf_counter() - start_time
        with self._latency_lock:
            self._preprocess_seconds += preprocess_seconds
            self._inference_seconds += inference_seconds
            self._postprocess_seconds += total_seconds - preprocess_seconds - inference_seconds
            self._image_count += len(images)
        return detections


def _generate_batches(
    images: Sequence[ImageArray], regions: Sequence[Sequence[Region]], max_batch_size: int
) -> Iterator[tuple[Sequence[_RegionKey], NDArray[np.uint8]]]:
    """Yield each (N, H, W, 3) batch with the keys of its regions, as soon as it is full. Partial batches come last."""
    pending: dict[tuple[int, int], dict[_RegionKey, ImageArray]] = {}
    for image_index, image_regions in enumerate(regions):
        for region_index, network_input in enumerate(preprocess_regions(images[image_index], image_regions)):
            if max_batch_size == 1:  # avoids the copy that np.stack makes
                yield [(image_index, region_index)], np.ascontiguousarray(network_input)[None]
                continue
            input_shape = image_regions[region_index].input_shape
            inputs = pending.setdefault(input_shape, {})
            inputs[image_index, region_index] = network_input
            if len(inputs) == max_batch_size:
                yield list(inputs), np.stack(list(pending.pop(input_shape).values()))
    for inputs in pending.values():
        yield list(inputs), np.stack(list(inputs.values()))
