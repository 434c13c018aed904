"""`edgeheads track`: builds a service config from the options or a TOML file, and runs it."""

from __future__ import annotations

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from edgeheads.cli import options
from edgeheads.cli.geometry import POINTS_METAVAR, Exclusions, Lines, parse_geometry
from edgeheads.pipeline.options import DetectorOptions, StreamOptions
from edgeheads.utils.errors import InputError

if TYPE_CHECKING:
    from edgeheads.service import Config, Service

log = logging.getLogger(__name__)


def command(
    context: typer.Context,
    sources: Annotated[
        list[str] | None,
        typer.Argument(help="Video files, frame directories, camera indices or paths, URLs, csi://0 or pipelines."),
    ] = None,
    line: Lines = None,
    zone: Annotated[
        list[str] | None, typer.Option(metavar=f"{POINTS_METAVAR},...", help="Count heads in a polygon.")
    ] = None,
    exclude: Exclusions = None,
    save: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Write video (.mp4, .mkv, .mov, .avi), .jsonl, .csv, or MOT rows (.txt)."),
    ] = None,
    yolo: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="At the end, write sampled frames, unblurred, with YOLO labels to correct."),
    ] = None,
    blur: Annotated[
        bool, typer.Option("--blur", help="Blur heads in saved video, which is silent. `edgeheads blur` keeps sound.")
    ] = False,
    format: Annotated[
        Literal["summary", "jsonl", "csv", "mot"], typer.Option(help="The format of standard output.")
    ] = "summary",
    config: Annotated[Path | None, typer.Option(help="Read all other settings from this TOML file.")] = None,
    mqtt: Annotated[str | None, typer.Option(metavar="URL", help="Publish to mqtt://HOST or mqtts://HOST.")] = None,
    totals: Annotated[
        Path | None, typer.Option(help="Save live cameras' line totals in this file. [default: under ~/.local/state]")
    ] = None,
    keep_megabytes: Annotated[
        float, typer.Option(help="The disk budget of each output of a live camera. The oldest parts are deleted.")
    ] = 1000,
    detect_every: options.DetectEvery = StreamOptions.detect_every,
    lookahead: options.Lookahead = StreamOptions.lookahead,
    fps: options.Fps = StreamOptions.fps,
    rotate: Annotated[int, typer.Option(help="Rotate frames clockwise by 90, 180 or 270 degrees.")] = 0,
    start: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="When a recording began, as 2026-05-04T09:30. [default: its creation time]"),
    ] = None,
    ca_file: Annotated[Path | None, typer.Option(help="The PEM certificate of a TLS camera or its authority.")] = None,
    capture_size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The frame size to request from a USB or CSI camera.")
    ] = None,
    interval: Annotated[float | None, typer.Option(help="Seconds between the requests to a snapshot camera.")] = None,
    no_temporal: Annotated[bool, typer.Option("--no-temporal", help="Disable tracking: no track IDs.")] = False,
    model: options.Model = str(DetectorOptions.model),
    backend: options.Backend = DetectorOptions.backend,
    precision: options.Precision = DetectorOptions.precision,
    size: options.Size = DetectorOptions.size,
    conf: options.Conf = DetectorOptions.conf,
    tile: options.Tile = "auto",
    threads: options.Threads = DetectorOptions.threads,
) -> None:
    """Track and count heads in videos and cameras. Ctrl-C stops, and closes every file.

    Points are fractions of the frame's width and height, from its top left. Draw at head height. --line, --zone,
    --exclude and --save may be repeated.

    \b
    Examples:
      edgeheads track samples/pedestrians.mp4 --line 0.5,0,0.5,1 --save tracked.mp4
      edgeheads track rtsp://camera/main --line door=0.5,0,0.5,1 --mqtt mqtt://broker
      edgeheads track 0 --zone queue=0,0,0.5,0,0.5,1,0,1 --format jsonl
      edgeheads track 0 --blur --lookahead 1 --save private.mp4
      edgeheads track --config site.toml
    """
    from edgeheads.service import load_config, make_config

    if config:
        parameter_sources = map(context.get_parameter_source, context.params.keys() - {"config", "format"})
        if any(source and source.name == "COMMANDLINE" for source in parameter_sources):
            raise InputError("--config holds the sources and all their settings: give no option but --format with it")
        return _run_service(load_config(config), format)
    if not sources:
        raise InputError("give a source, such as a video file or a camera's URL, or --config")
    camera_settings = {
        "lines": [parse_geometry("--line", value) for value in line or ()],
        "zones": [parse_geometry("--zone", value) for value in zone or ()],
        "exclude": [parse_geometry("--exclude", value) for value in exclude or ()],
        "outputs": save or [],
        "yolo": yolo,
        "blur": blur,
        "temporal": not no_temporal,
        "detect_every": detect_every,
        "lookahead": lookahead,
        "fps": fps,
        "rotate": rotate,
        "start_time": start,
        "ca_file": ca_file,
        "capture_size": capture_size,
        "interval": interval,
    }
    settings = {
        "cameras": [{"source": source, **camera_settings} for source in sources],
        "detector": {
            "model": model,
            "backend": backend,
            "precision": precision,
            "size": size,
            "conf": conf,
            "tile": tile,
            "threads": threads,
        },
        "mqtt": {"url": mqtt} if mqtt else None,
        "totals": totals,
        "keep_megabytes": keep_megabytes,
    }
    _run_service(make_config(settings), format)


def _run_service(config: Config, output_format: str) -> None:
    from edgeheads.cli.status_display import format_summary, show_status_lines
    from edgeheads.service import Service

    is_summary = output_format == "summary"
    service = Service(config, stdout_format=None if is_summary else output_format)
    try:
        with _stop_on_signals(service) as received_signals, show_status_lines(service.cameras) as refresh_lines:
            service.run(on_tick=refresh_lines)
    finally:
        for camera in service.cameras:
            if camera.snapshot.frame_count:
                (print if is_summary else log.info)(format_summary(camera.snapshot, camera.output_paths))
    # An interrupted recording has incomplete results. For a live camera, a signal is the normal way to end.
    if received_signals and any(camera.snapshot.is_recording for camera in service.cameras):
        raise typer.Exit(128 + received_signals[0])


@contextmanager
def _stop_on_signals(service: Service) -> Iterator[list[int]]:
    """Stop `service` gracefully on SIGINT, SIGTERM or SIGHUP, and yield the list of signals received.

    A repeated signal goes to its previous handler. An ignored signal, as SIGHUP is under `nohup`, stays ignored.
    """
    received_signals: list[int] = []
    signal_numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    if threading.current_thread() is not threading.main_thread():
        signal_numbers = []  # only the main thread may install handlers
    previous_handlers = {
        number: handler for number in signal_numbers if (handler := signal.getsignal(number)) != signal.SIG_IGN
    }

    def handle_signal(number: int, _: object) -> None:
        received_signals.append(number)
        signal.signal(number, previous_handlers[number])
        service.stop()

    for number in previous_handlers:
        signal.signal(number, handle_signal)
    try:
        yield received_signals
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
