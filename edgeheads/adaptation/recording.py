"""Reading a source without a detector, and recording a live camera to a file."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from edgeheads.structures.frame import DecodedFrame
from edgeheads.utils.progress import ProgressCallback
from edgeheads.video import SourceError, VideoWriter
from edgeheads.video.reader import Reader, ReaderState
from edgeheads.video.reader_factory import open_reader
from edgeheads.video.source import Source


@contextmanager
def start_reader(source: Source, fps: float | None) -> Iterator[Reader]:
    """Yield a started reader of `source`, and close it afterward. Raises `SourceError` if it cannot be opened."""
    reader = open_reader(source, ReaderState(), fps)
    assert reader is not None  # None results only from closing the state
    with closing(reader):
        reader.start()
        yield reader


def read_frames(reader: Reader) -> Iterator[DecodedFrame]:
    """Yield frames until the source ends or `reader` is closed. Raises `SourceError` if a recording is damaged."""
    while not reader.exhausted:
        if frame := reader.read_frame():
            yield frame
    reader.raise_for_error()


def record_camera(reader: Reader, path: Path, seconds: float, on_progress: ProgressCallback | None = None) -> None:
    """Write the next `seconds` of wall time to the video file `path`, and close `reader`.

    Raises:
        SourceError: The camera delivered no frame.
    """
    timer = threading.Timer(seconds, reader.close)  # during an outage, no frame arrives to end the loop
    timer.start()
    try:
        with VideoWriter(path, reader.fps) as writer:
            for frame in read_frames(reader):
                writer.write(frame.image, frame.time, frame.gap)
                if on_progress:
                    on_progress("Recording", frame.time, seconds)
    finally:
        timer.cancel()
    if not path.exists():
        raise SourceError(reader.source.display_name, f"it delivered no frame in {seconds:g} s")
