"""Assigning output paths to cameras, and opening the sink for each."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from edgeheads.service.config import Config
from edgeheads.service.dispatcher import Sink
from edgeheads.service.events import Counts
from edgeheads.service.serializers import SERIALIZERS, SERIALIZERS_BY_SUFFIX
from edgeheads.service.sinks.rotation import FileRotator
from edgeheads.service.sinks.text import StdoutSink, TextFileSink
from edgeheads.service.sinks.video import VideoFileSink
from edgeheads.service.sinks.yolo import YoloSink
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import check_output_path
from edgeheads.video.source import Source

_UNSAFE_FILE_NAME_CHARACTERS = re.compile(r'[\0-\x1f/\\:*?"<>|%]')


@dataclass(frozen=True)
class Outputs:
    """One camera's outputs, before they are opened.

    Attributes:
        paths: The files. Each suffix selects a format.
        budget_bytes: The disk budget of each file, including its rotated parts.
        blur: Whether video blurs heads instead of outlining them.
        stdout_format: A key of `SERIALIZERS`, to write to standard output too.
        yolo_directory: The directory for a YOLO dataset of sampled frames.
        exclusions: The polygons that video shades.
    """

    paths: Sequence[Path]
    budget_bytes: float
    blur: bool = False
    stdout_format: str | None = None
    yolo_directory: Path | None = None
    exclusions: Sequence[ArrayLike] = ()

    def open_sinks(self, exit_stack: ExitStack, counts: Counts, fps: float, *, rotate: bool) -> list[Sink]:
        """Open a sink for each output.

        Args:
            exit_stack: Receives each sink's `close`, even if a later one fails to open.
            counts: The initial counts, which determine headers.
            fps: The frame rate of video.
            rotate: Whether files rotate within `budget_bytes`.

        Raises:
            OSError: If a file cannot be created.
        """
        sinks: list[Sink] = [StdoutSink(SERIALIZERS[self.stdout_format], counts)] if self.stdout_format else []
        for path in self.paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            rotator = FileRotator(path, self.budget_bytes) if rotate else None
            if serializer := SERIALIZERS_BY_SUFFIX.get(path.suffix.lower()):
                sinks.append(TextFileSink(path, serializer, counts, rotator))
            else:
                sinks.append(VideoFileSink(path, fps, self.blur, rotator, self.exclusions))
            exit_stack.callback(sinks[-1].close)
        if self.yolo_directory:
            sinks.append(YoloSink(self.yolo_directory))
            exit_stack.callback(sinks[-1].close)
        return sinks


def plan_outputs(
    config: Config, sources: Sequence[Source], totals_path: Path | None, stdout_format: str | None
) -> list[Outputs]:
    """Return each camera's outputs. A path that several cameras use gets each camera's name appended.

    Raises:
        InputError: If `stdout_format` is unknown or cannot hold several cameras, or an output would overwrite a source,
            the totals, labels or another output.
    """
    if stdout_format and stdout_format not in SERIALIZERS:
        raise InputError(f"stdout_format must be one of {', '.join(SERIALIZERS)}, not {stdout_format!r}")
    if stdout_format in ("csv", "mot") and len(sources) > 1:
        raise InputError(
            f"format {stdout_format} holds one camera, not {len(sources)}: use jsonl, or an output file per camera"
        )
    input_paths = [source.target for source in sources if source.kind == "file"]
    input_paths += [totals_path] if totals_path else []
    roles_by_file_id = {_get_file_id(path): "an input" for path in input_paths}
    camera_counts = Counter(path for camera in config.cameras for path in {*camera.outputs, camera.yolo})

    def assign_path(path: Path, camera_name: str) -> Path:
        path = _append_camera_name(path, camera_name) if camera_counts[path] > 1 else path
        if (file_id := _get_file_id(path)) in roles_by_file_id:
            raise InputError(f"{path}: this output would overwrite {roles_by_file_id[file_id]}")
        roles_by_file_id[file_id] = "another output"
        return path

    outputs = []
    for camera in config.cameras:
        paths = [assign_path(path, camera.name) for path in camera.outputs]
        yolo_directory = camera.yolo and assign_path(camera.yolo, camera.name)
        budget_bytes, exclusions = config.keep_megabytes * 1e6, [zone.points for zone in camera.exclude]
        outputs.append(Outputs(paths, budget_bytes, camera.blur, stdout_format, yolo_directory, exclusions))
    all_paths = [*input_paths, *(path for output in outputs for path in (*output.paths, output.yolo_directory) if path)]
    for directory in filter(None, (output.yolo_directory for output in outputs)):
        check_output_path(directory, is_directory=True)
        for path in all_paths:
            if directory.resolve() in Path(path).resolve().parents:
                raise InputError(f"{path}: no other output may be inside the YOLO dataset {directory}")
    return outputs


def _append_camera_name(path: Path, camera: str) -> Path:
    # Percent-encoding keeps distinct names distinct, and prevents path traversal.
    escaped_name = _UNSAFE_FILE_NAME_CHARACTERS.sub(lambda match: f"%{ord(match[0]):02X}", camera)
    return path.with_name(f"{path.stem}-{escaped_name}{path.suffix}")


def _get_file_id(path: Path) -> Hashable:
    """Return a value that is equal for all paths to one file, including hard and symbolic links."""
    if not path.exists():
        return path.resolve()
    stat_result = path.stat()
    return stat_result.st_dev, stat_result.st_ino
