"""Line totals on disk, so that a restart or a power failure does not reset them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edgeheads.service.config import CameraConfig
from edgeheads.service.events import Counts, CountsEvent, Event
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import write_atomically
from edgeheads.utils.versioning import check_format_version
from edgeheads.video.source import Source

FORMAT_VERSION = 1
_LOCK_POLL_SECONDS = 0.005

LineTotals = Mapping[str, tuple[int, int]]
"""(in, out) by line name."""


class _SavedLine(BaseModel):
    model_config = ConfigDict(defer_build=True)

    in_count: int = Field(alias="in")
    out_count: int = Field(alias="out")


class _FileHeader(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format_version: int


class _TotalsFile(_FileHeader):
    cameras: dict[str, dict[str, _SavedLine]]


def get_default_totals_path(cameras: Sequence[tuple[CameraConfig, Source]]) -> Path:
    """Return the totals file of a run without a config file.

    The name is a hash of the sources and line positions, so the same setup resumes and any other starts from zero.
    """
    setup = [(source.display_name, [line.points for line in camera.lines]) for camera, source in cameras]
    digest = hashlib.sha256(json.dumps(setup).encode()).hexdigest()
    return platformdirs.user_state_path("edgeheads") / f"totals-{digest[:12]}.json"


class TotalsStore:
    """A JSON file of totals by camera name and line name. Threads and processes may share it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def load(self, camera: str) -> LineTotals:
        """Return the saved totals of `camera`, which are empty if the file does not exist.

        Raises:
            InputError: If the file is malformed or has a newer format.
        """
        return {name: (line.in_count, line.out_count) for name, line in self._read_cameras().get(camera, {}).items()}

    def save(self, camera: str, totals: LineTotals) -> None:
        """Write `totals` atomically and durably, keeping those of other cameras and lines.

        Raises:
            InputError: If the existing file is malformed or has a newer format.
            OSError: If the file cannot be written.
        """
        from filelock import FileLock  # deferred: it imports asyncio, and a recording saves no totals

        # The name is truncated because a file name is limited to 255 bytes.
        lock = FileLock(self.path.with_name(f".{self.path.name[:50]}.lock"))
        try:
            with lock.acquire(poll_interval=_LOCK_POLL_SECONDS):
                cameras = self._read_cameras()
                for name, (in_count, out_count) in totals.items():
                    cameras.setdefault(camera, {})[name] = _SavedLine.model_validate({"in": in_count, "out": out_count})
                # Not pydantic's JSON encoder, which rejects the surrogates of a name that is not valid UTF-8.
                document = {"format_version": FORMAT_VERSION, "cameras": cameras}
                text = json.dumps(document, indent=2, default=lambda line: line.model_dump(by_alias=True))
                write_atomically(self.path, f"{text}\n".encode())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from error

    def _read_cameras(self) -> dict[str, dict[str, _SavedLine]]:
        """Read the file. This needs no lock, because writers replace it atomically."""
        if not self.path.exists():
            return {}
        try:
            document = json.loads(self.path.read_bytes())
            check_format_version(_FileHeader.model_validate(document).format_version, FORMAT_VERSION)
            return _TotalsFile.model_validate(document).cameras
        except ValueError as error:
            cause = str(error)
            if isinstance(error, ValidationError):
                details = error.errors()[0]
                location = ".".join(map(str, details["loc"]))
                cause = f"{location}: {details['msg']}" if location else "expected a JSON object"
            raise InputError(
                f"{self.path}: invalid totals ({cause}): repair the file, or delete it to start from zero"
            ) from error


class TotalsSink:
    """Saves one camera's line totals whenever they change.

    The batch of every crossing includes a `CountsEvent`, so as a dispatcher's durable sink this saves the totals once
    per frame, before any other sink receives its crossings. The constructor saves `counts`, so that an unwritable file
    is an error at startup rather than at the first crossing.
    """

    event_types = (CountsEvent,)

    def __init__(self, store: TotalsStore, camera: str, counts: Counts) -> None:
        self.name = str(store.path)
        self._store, self._camera = store, camera
        self._saved_totals: LineTotals = {}
        self._save_if_changed(counts)

    def handle_event(self, event: Event) -> None:
        assert isinstance(event, CountsEvent)
        self._save_if_changed(event.counts)

    def close(self) -> None:
        pass

    def _save_if_changed(self, counts: Counts) -> None:
        totals = {line.name: (line.in_count, line.out_count) for line in counts.lines}
        if totals != self._saved_totals:
            self._store.save(self._camera, totals)
            self._saved_totals = totals
