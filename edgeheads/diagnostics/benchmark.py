"""Per-stage latency of a predictor, for `edgeheads bench`."""

from __future__ import annotations

from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from edgeheads.samples import PORTRAIT

if TYPE_CHECKING:
    from edgeheads.imaging import ImageArray
    from edgeheads.inference.predictor import Predictor

_WARM_UP_FRAME_COUNT = 3
_MIN_FRAME_COUNT = 5


@dataclass(frozen=True)
class StageTimes:
    """Median latencies of one frame, in milliseconds. The field names are the keys of `bench --json`.

    Attributes:
        resize_ms: Preprocessing.
        network_ms: Inference, including the copies to and from a GPU.
        boxes_ms: Postprocessing: decoding and NMS.
        total_ms: The whole prediction.
        heads: The number of detections in the frame.
    """

    resize_ms: float
    network_ms: float
    boxes_ms: float
    total_ms: float
    heads: int


def create_sample_frame(height: int = 720, width: int = 1280) -> ImageArray:
    """Return a (height, width, 3) BGR frame with two rows of the bundled portrait, which gives NMS boxes to process."""
    from edgeheads.imaging import read_image
    from edgeheads.inference.letterbox import compute_resized_shape, resize_and_pad

    portrait = read_image(PORTRAIT)
    shape = compute_resized_shape(portrait.shape[0], portrait.shape[1], -(-height // 2))
    tiled = np.tile(resize_and_pad(portrait, shape, shape), (-(-height // shape[0]), -(-width // shape[1]), 1))
    return np.ascontiguousarray(tiled[:height, :width])


def measure_stage_times(predictor: Predictor, frame: ImageArray, conf: float, duration_seconds: float) -> StageTimes:
    """Run a predictor on one frame repeatedly, after a warm-up, and summarize the latencies that it records.

    Args:
        predictor: A predictor that no other thread is using.
        frame: (H, W, 3) uint8 BGR.
        conf: The minimum score.
        duration_seconds: How long to measure. At least five frames are measured.

    Returns:
        The median of each stage, and of the total.
    """
    for _ in range(_WARM_UP_FRAME_COUNT):
        (detections,) = predictor.predict([frame], conf)
    samples: list[tuple[float, float, float, float]] = []
    deadline = perf_counter() + duration_seconds
    while len(samples) < _MIN_FRAME_COUNT or perf_counter() < deadline:
        previous_latencies, start_time = predictor.latencies, perf_counter()
        predictor.predict([frame], conf)
        total_seconds = perf_counter() - start_time
        stages = predictor.latencies - previous_latencies
        samples.append((stages.preprocess_seconds, stages.inference_seconds, stages.postprocess_seconds, total_seconds))
    resize_ms, network_ms, boxes_ms, total_ms = (np.median(samples, axis=0) * 1000).tolist()
    return StageTimes(resize_ms, network_ms, boxes_ms, total_ms, len(detections))
