"""Sinks that write serialized events to standard output or to a file."""

from __future__ import annotations

import threading
from contextlib import suppress
from pathlib import Path

from edgeheads.service.events import Counts, Event, FrameEvent
from edgeheads.service.serializers import Serializer
from edgeheads.service.sinks.rotation import FileRotator
from edgeheads.utils.filesystem import back_up_file


class _TextSink:
    """Serializes events, and starts a new document when a replacement of counters changes the header."""

    def __init__(self, name: str, serializer: Serializer, counts: Counts) -> None:
        self.name = name
        self.event_types = serializer.event_types
        self._serializer = serializer
        self._header = serializer.format_header(counts)
        self._start_document()

    def handle_event(self, event: Event) -> None:
        if isinstance(event, FrameEvent) and (header := self._serializer.format_header(event.counts)) != self._header:
            self._header = header
            self.close()
            self._start_document()
        self._write_text(self._serializer.format_event(event))

    def close(self) -> None:
        pass

    def _start_document(self) -> None:
        self._write_text(self._header)

    def _write_text(self, text: str) -> None:
        raise NotImplementedError


class StdoutSink(_TextSink):
    """Writes and flushes each event to standard output. `counts` determines the header."""

    _lock = threading.Lock()  # one for all cameras, so that records do not interleave

    def __init__(self, serializer: Serializer, counts: Counts) -> None:
        super().__init__("standard output", serializer, counts)

    def _write_text(self, text: str) -> None:
        try:
            with self._lock:
                print(text, end="", flush=True)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.name) from error


class TextFileSink(_TextSink):
    """Writes a file that always holds complete records: each event is one write, and a failed write is rolled back.

    Args:
        path: The file. An existing one is rotated or backed up.
        serializer: The format.
        counts: The initial counts, which determine the header.
        rotator: The rotation policy. With None, the file grows without limit.
    """

    def __init__(self, path: Path, serializer: Serializer, counts: Counts, rotator: FileRotator | None) -> None:
        self._path, self._rotator = path, rotator
        super().__init__(str(path), serializer, counts)

    def close(self) -> None:
        self._file.close()

    def _start_document(self) -> None:
        if self._rotator:
            self._rotator.rotate_file()
        back_up_file(self._path)
        self._file = self._path.open("wb", buffering=0)
        self._size_bytes = 0
        super()._start_document()

    def _write_text(self, text: str) -> None:
        if text and self._rotator and self._size_bytes > self._rotator.max_part_bytes:
            self.close()
            self._start_document()
        unwritten = data = text.encode()
        try:
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(self._file.seek(self._size_bytes))
            raise OSError(error.errno, error.strerror, self.name) from error
        self._size_bytes += len(data)
