"""`edgeheads bench`."""

from __future__ import annotations

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, cast

import typer

from edgeheads.cli import options
from edgeheads.pipeline.options import DetectorOptions
from edgeheads.utils.errors import EdgeheadsError

log = logging.getLogger(__name__)

_COLUMN_NAMES = ("backend", "precision", "resize ms", "network ms", "boxes ms", "total ms", "frames/s", "heads")
# Fixed widths, so that each row prints as soon as it is measured.
_ROW_FORMAT = "{:<11}{:<11}{:>11}{:>12}{:>10}{:>10}{:>10}{:>7}"


def command(
    image: Annotated[Path | None, typer.Argument(help="A frame from your camera. The default is 1280x720.")] = None,
    model: options.Model = str(DetectorOptions.model),
    backend: Annotated[list[str] | None, typer.Option(help="Time only this backend. May be repeated.")] = None,
    precision: options.Precision = None,
    size: options.Size = None,
    threads: options.Threads = None,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="How long to time each backend.")] = 2.0,
    as_json: options.Json = False,
) -> None:
    """Time every available backend, by stage: resizing, the network with its copies, and decoding with NMS.

    Times are medians over one frame at a time. A backend that cannot run is skipped with the reason, unless named.

    \b
    Examples:
      edgeheads bench
      edgeheads bench frame.jpg --backend tensorrt --precision int8 --model my-model
    """
    from edgeheads.backends.base import BackendName, Precision
    from edgeheads.backends.registry import BACKENDS
    from edgeheads.diagnostics.benchmark import create_sample_frame, measure_stage_times
    from edgeheads.imaging import read_image
    from edgeheads.pipeline.detector import Detector

    frame = read_image(image) if image else create_sample_frame()
    errors: dict[str, EdgeheadsError] = {}
    measured_count = 0
    for name in backend or BACKENDS:
        try:  # Detector validates the names
            detector = Detector(
                model, cast(BackendName, name), cast(Precision | None, precision), size, threads=threads
            )
        except EdgeheadsError as error:
            if backend:
                raise
            errors[name] = error
            continue
        times = measure_stage_times(detector.predictor, frame, detector.conf, seconds)
        if as_json:
            print(json.dumps({"backend": detector.backend, "precision": detector.precision, **asdict(times)}))
        else:
            if not measured_count:
                log.info("%dx%d frames at size %d", frame.shape[1], frame.shape[0], detector.size)
                print(_ROW_FORMAT.format(*_COLUMN_NAMES))
            latencies = (f"{ms:.2f}" for ms in (times.resize_ms, times.network_ms, times.boxes_ms, times.total_ms))
            frame_rate = f"{1000 / times.total_ms:.0f}"
            print(_ROW_FORMAT.format(detector.backend, detector.precision, *latencies, frame_rate, times.heads))
        measured_count += 1
    if not measured_count:
        raise errors["cpu"]  # it has the fewest requirements, so its error applies to every backend
    for name, skip_reason in errors.items():
        log.info("skipped %s: %s", name, skip_reason)
