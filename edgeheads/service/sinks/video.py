"""The sink that saves annotated video."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from edgeheads.counting.visualization import CounterLike, draw_counters, shade_exclusions
from edgeheads.service.events import Event, FrameEvent
from edgeheads.service.sinks.rotation import FileRotator
from edgeheads.structures.frame import Frame
from edgeheads.video import VideoWriter
from edgeheads.video.writer import MAX_FILL_FRAMES

MAX_PART_SECONDS = 600.0  # the muxer holds the current part's index in memory


class VideoFileSink:
    """Writes frames with their heads outlined or blurred, and with the counters drawn.

    Args:
        path: The file, which is created at the first frame.
        fps: Its frame rate.
        blur: Whether to blur heads instead of outlining them.
        rotator: The rotation policy. With None, the file grows without limit.
        exclusions: The polygons to shade, as fractions of the frame.
    """

    event_types = (FrameEvent,)

    def __init__(
        self, path: Path, fps: float, blur: bool, rotator: FileRotator | None, exclusions: Sequence[ArrayLike] = ()
    ) -> None:
        self.name = str(path)
        self._path, self._fps, self._blur, self._rotator = path, fps, blur, rotator
        self._exclusions = exclusions
        self._writer: VideoWriter | None = None
        self._part_start_time = 0.0

    def handle_event(self, event: Event) -> None:
        assert isinstance(event, FrameEvent)
        frame = event.frame
        if self._writer and self._should_rotate(frame):
            self.close()
        if not self._writer:
            if self._rotator:
                self._rotator.rotate_file()
            self._writer, self._part_start_time = VideoWriter(self._path, self._fps), frame.time
        image = frame.blur() if self._blur else frame.plot()
        counters: list[CounterLike] = [*event.counts.lines, *event.counts.zones]
        if counters or not self._blur:
            shade_exclusions(image, self._exclusions)
            draw_counters(image, counters, f"heads: {len(frame.heads)}")
        self._writer.write(image, frame.time, frame.gap)

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    def _should_rotate(self, frame: Frame) -> bool:
        return self._rotator is not None and (
            frame.time - self._part_start_time > MAX_PART_SECONDS
            or frame.gap * self._fps > MAX_FILL_FRAMES
            or (self._path.exists() and self._path.stat().st_size > self._rotator.max_part_bytes)
        )
