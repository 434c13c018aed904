"""Selection of the reader for a source."""

from __future__ import annotations

from edgeheads.video.decoder import open_decoder
from edgeheads.video.live_reader import LiveReader
from edgeheads.video.reader import Reader, ReaderState
from edgeheads.video.recording_reader import RecordingReader
from edgeheads.video.source import Source


def open_reader(
    source: Source, state: ReaderState, fps: float | None = None, retry_on_failure: bool = False
) -> Reader | None:
    """Open `source`, and return a reader that has not been started.

    Args:
        source: The source to open.
        state: Receives the status changes. Closing it cancels the retries.
        fps: The frame rate of an image sequence. It replaces the timestamps of a video file. Cameras ignore it.
        retry_on_failure: Whether to retry until the source opens. A known recording is never retried.

    Returns:
        A `RecordingReader` or a `LiveReader`, or None if `state` was closed between attempts.

    Raises:
        SourceError: If the source cannot be opened and is not retried.
        UnavailableError: If the library that the source requires is missing.
    """
    if source.kind in ("directory", "images"):
        return RecordingReader.from_images(source, state, fps)
    if source.recorded:
        return RecordingReader.from_decoder(source, state, open_decoder(source), fps)
    if source.interval:
        from edgeheads.video.snapshot_reader import SnapshotReader  # deferred, because it imports httpx

        snapshot_reader = SnapshotReader(source, state, source.interval)
        return snapshot_reader if snapshot_reader.fetch_first_image(retry_on_failure) else None
    reader = LiveReader(source, state)
    decoder = reader.connect(retry_on_failure)
    if decoder is None:
        return None
    return RecordingReader.from_decoder(reader.source, state, decoder, fps) if reader.source.recorded else reader
