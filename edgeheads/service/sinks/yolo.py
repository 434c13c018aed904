"""The sink that samples frames into a YOLO dataset."""

from __future__ import annotations

import logging
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgeheads.imaging import ImageArray
from edgeheads.imaging.change import compute_changed_fraction, create_thumbnail
from edgeheads.imaging.encoding import encode_jpeg
from edgeheads.labels import Sample
from edgeheads.labels.writers import write_yolo
from edgeheads.ops.boxes import box_area
from edgeheads.service.events import Event, FrameEvent
from edgeheads.structures.frame import Frame
from edgeheads.utils.sampling import TimelineSampler
from edgeheads.utils.text import format_count

MAX_FRAME_COUNT = 200
_MIN_INTERVAL_SECONDS = 0.5
_MIN_CHANGED_FRACTION = 0.005
_JPEG_QUALITY = 95

log = logging.getLogger(__name__)


class YoloSink:
    """Keeps up to `MAX_FRAME_COUNT` distinct frames, spread over time, and writes them with their heads on `close`.

    Nothing is written earlier, so no label can change while a user corrects it.

    Args:
        output_directory: A new or empty directory.
    """

    event_types = (FrameEvent,)

    def __init__(self, output_directory: Path) -> None:
        self.name = str(output_directory)
        self._output_directory = output_directory
        self._spool = TemporaryDirectory(prefix="edgeheads-")
        self._sampler: TimelineSampler[Sample] = TimelineSampler(MAX_FRAME_COUNT, lambda sample: sample.path.unlink())
        self._last_thumbnail: ImageArray | None = None
        self._next_time = float("-inf")

    def handle_event(self, event: Event) -> None:
        assert isinstance(event, FrameEvent)
        frame = event.frame
        if frame.time < self._next_time:
            return
        self._next_time = frame.time + _MIN_INTERVAL_SECONDS
        thumbnail, previous = create_thumbnail(frame.image), self._last_thumbnail
        if previous is None or compute_changed_fraction(thumbnail, previous) >= _MIN_CHANGED_FRACTION:
            self._last_thumbnail = thumbnail
            # The priority is not the head count, which would select against the frames with missed heads.
            self._sampler.add_item(frame.time, len(frame.heads) > 0, partial(self._store_frame, frame))

    def close(self) -> None:
        with self._spool:
            samples, self._sampler.items = self._sampler.items, []
            if samples:
                write_yolo(self._output_directory, samples)
                log.info("%s: %s with model-made labels to correct", self.name, format_count(len(samples), "frame"))

    def _store_frame(self, frame: Frame) -> Sample:
        path, (height, width) = Path(self._spool.name, f"{frame.index:08d}.jpg"), frame.image.shape[:2]
        path.write_bytes(encode_jpeg(frame.image, _JPEG_QUALITY))
        boxes = frame.heads.xyxy.clip(0, np.array([width, height] * 2, np.float32))
        return Sample(path, width, height, boxes[box_area(boxes) > 0], boxes[:0])
