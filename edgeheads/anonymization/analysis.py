"""The first pass over a recording: detection and tracking, with results that are small enough to spool."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

from edgeheads.anonymization.detection import EnsembleResult, detect_heads
from edgeheads.imaging import ImageArray
from edgeheads.pipeline.frame_processor import DetectorProtocol, FrameProcessor
from edgeheads.pipeline.options import StreamOptions
from edgeheads.structures.detections import Detections
from edgeheads.structures.frame import DecodedFrame
from edgeheads.utils.concurrency import map_ordered


class FrameRecord(NamedTuple):
    """The analysis of one frame. `heads` and `candidates` are those of `EnsembleResult`."""

    frame_index: int
    time: float
    """Seconds since the first frame."""
    frame_size: tuple[int, ...]
    """Width and height in pixels."""
    tracks: Detections
    """Every live track. A tentative one has the ID -1."""
    heads: Detections
    candidates: Detections


class _PrecomputedDetector:
    """Gives the tracker, which is sequential, the `detections` that a worker thread has computed."""

    adaptive_size = None

    def __init__(self, detector: DetectorProtocol) -> None:
        self.conf, self.temporal_conf = detector.conf, detector.temporal_conf
        self.detections = Detections.empty()

    def __call__(self, image: ImageArray, conf: float | None = None, *, size: int | None = None) -> Detections:
        return self.detections[self.detections.scores >= (conf or 0)]

    def prepare(self, height: int, width: int) -> None:
        pass


def analyze_frames(
    detectors: Sequence[DetectorProtocol], frames: Iterable[DecodedFrame], conf: float | None, worker_count: int
) -> Generator[FrameRecord, None, None]:
    """Yield each frame's record. Detection runs on `worker_count` threads, with the blur threshold `conf`."""

    def detect_frame(decoded: DecodedFrame) -> tuple[DecodedFrame, EnsembleResult]:
        return decoded, detect_heads(detectors, decoded.image, conf)

    precomputed = _PrecomputedDetector(detectors[0])
    processor = FrameProcessor(precomputed, StreamOptions(detect_every=1))
    with closing(map_ordered(detect_frame, frames, worker_count)) as results:
        for decoded, result in results:
            precomputed.detections = result.primary
            [frame] = processor.process(decoded)
            tracks = frame.heads if frame.covered is None else frame.covered
            yield FrameRecord(
                frame.index, frame.time, frame.image.shape[1::-1], tracks, result.heads, result.candidates
            )
