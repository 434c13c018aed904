"""Reading of finite sources: video files, directories of frames, and in-memory image sequences.

Corrupt data never hides the frames after it: every readable frame is delivered before the error is raised.
"""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Sized
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from edgeheads.imaging import IMAGE_SUFFIXES, ImageArray, as_image
from edgeheads.structures.frame import DecodedFrame, get_utc_now
from edgeheads.utils.errors import InputError
from edgeheads.utils.text import format_count
from edgeheads.video.decoder import Decoder
from edgeheads.video.reader import Reader, ReaderState
from edgeheads.video.source import Source, SourceError

TimedImages = Generator[tuple[ImageArray, int, float], None, None]  # image, frame index, time in seconds

_QUEUE_CAPACITY = 4


class RecordingReader(Reader):
    """Delivers every frame of a finite source in order. Decoding blocks while the queue is full."""

    def __init__(
        self, source: Source, state: ReaderState, timed_images: TimedImages, fps: float, frame_count: int | None
    ) -> None:
        super().__init__(source, state, fps, frame_count)
        self._timed_images = timed_images

    @classmethod
    def from_decoder(cls, source: Source, state: ReaderState, decoder: Decoder, fps: float | None) -> RecordingReader:
        """Create a reader that takes ownership of an open `decoder`. If given, `fps` replaces its timestamps."""
        source = replace(source, start_time=source.start_time or decoder.creation_time)
        return cls(source, state, _decode_video(source, decoder, fps), fps or decoder.fps, decoder.frame_count)

    @classmethod
    def from_images(cls, source: Source, state: ReaderState, fps: float | None) -> RecordingReader:
        """Create a reader for a directory of frames or an iterable of images.

        Raises:
            SourceError: If the directory contains no images, or `fps` is None.
        """
        images = source.target
        if source.kind == "directory" and not (images := _list_frame_files(source.target)):
            raise SourceError(source.display_name, "the directory contains no images")
        if fps is None:
            raise SourceError(source.display_name, "fps is required, because images have no timestamps")
        frame_count = len(images) if isinstance(images, Sized) else 0
        return cls(source, state, _load_images(images, fps), fps, frame_count or None)

    def _decode_frames(self) -> None:
        start_timestamp = self.source.start_time or get_utc_now()
        with closing(self._timed_images):
            for image, index, time in self._timed_images:
                timestamp = start_timestamp + timedelta(seconds=time)
                frame = DecodedFrame(image, index, time, timestamp, self._measure_gap(time))
                with self._condition:
                    if len(self._queue) >= _QUEUE_CAPACITY:  # refilling in batches halves the context switches
                        self._condition.wait_for(lambda: len(self._queue) <= _QUEUE_CAPACITY // 2)
                    if self._state.closed.is_set():
                        return
                    self._queue.append(frame)
                    self._condition.notify_all()


def _decode_video(source: Source, decoder: Decoder, fps: float | None) -> TimedImages:
    """Yield each frame at its presentation time, so that variable frame rates work, or at `index / fps`."""
    index, time_origin = 0, decoder.presentation_time
    with closing(decoder):
        while (image := decoder.read()) is not None:
            yield image, index, index / fps if fps else decoder.presentation_time - time_origin
            index += 1
    if decoder.damage:
        raise SourceError(source.display_name, decoder.damage)


def _list_frame_files(directory: Path) -> list[Path]:
    """Return the non-hidden images of `directory` in natural sort order: 2.jpg precedes 10.jpg."""

    def compute_sort_key(path: Path) -> list[str | int]:
        parts = re.split(r"(\d+)", path.stem.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    paths = (path for path in directory.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != ".")
    return sorted(sorted(paths), key=compute_sort_key)


def _load_images(images: Iterable[Any], fps: float) -> TimedImages:
    first_error, error_count = None, 0
    for index, item in enumerate(images):
        try:
            image = as_image(item)
        except (InputError, OSError) as error:
            first_error, error_count = first_error or error, error_count + 1
            continue
        # A generator is consumed ahead of the caller, and may reuse one buffer for every frame.
        yield image if isinstance(images, Sized) else image.copy(), index, index / fps
    if first_error:
        raise InputError(f"{first_error} ({format_count(error_count, 'unreadable frame')} skipped)")
