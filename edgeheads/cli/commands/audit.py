"""`edgeheads audit`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgeheads.cli import options
from edgeheads.cli.geometry import Exclusions, Lines, parse_geometry
from edgeheads.pipeline.options import DetectorOptions, StreamOptions
from edgeheads.utils.errors import InputError

if TYPE_CHECKING:
    from edgeheads.audit import AuditResult
    from edgeheads.evaluation.crossings import CrossingScore


def command(
    clip: Annotated[str, Argument(help="A video file or a directory of frames.")],
    out: Annotated[Path, Option(metavar="DIR", help="The directory for audit.html and counted.csv.")],
    line: Lines = None,
    exclude: Exclusions = None,
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="Score against this CSV file, with the columns time,line,direction.")
    ] = None,
    as_json: options.Json = False,
    detect_every: options.DetectEvery = StreamOptions.detect_every,
    lookahead: options.Lookahead = StreamOptions.lookahead,
    fps: options.Fps = StreamOptions.fps,
    model: options.Model = str(DetectorOptions.model),
    backend: options.Backend = DetectorOptions.backend,
    precision: options.Precision = DetectorOptions.precision,
    size: options.Size = DetectorOptions.size,
    conf: options.Conf = DetectorOptions.conf,
    tile: options.Tile = "auto",
    threads: options.Threads = DetectorOptions.threads,
) -> None:
    """Count a clip as `track` does, and write an offline page for checking each crossing and finding missed ones.

    The page saves your verdicts as crossings.csv. With that file as --truth, this prints precision, recall and F1.

    \b
    Examples:
      edgeheads audit samples/pedestrians.mp4 --line door=0.5,0,0.5,1 --out audit
      edgeheads audit samples/pedestrians.mp4 --line door=0.5,0,0.5,1 --out audit --truth crossings.csv
    """
    from edgeheads import Detector
    from edgeheads.audit import audit_recording
    from edgeheads.cli.progress import show_progress
    from edgeheads.evaluation.crossings import read_crossings
    from edgeheads.service import make_config
    from edgeheads.service.counters import CounterSet

    if not line:
        raise InputError("give at least one --line, as in --line door=0.5,0,0.5,1")
    camera_settings = {
        "source": clip,
        "lines": [parse_geometry("--line", value) for value in line],
        "exclude": [parse_geometry("--exclude", value) for value in exclude or ()],
        "detect_every": detect_every,
        "lookahead": lookahead,
        "fps": fps,
    }
    detector_settings = {
        "model": model,
        "backend": backend,
        "precision": precision,
        "size": size,
        "conf": conf,
        "tile": tile,
        "threads": threads,
    }
    # The service's config gives lines the same validation and default names as `track` does.
    config = make_config({"cameras": [camera_settings], "detector": detector_settings})
    camera = config.cameras[0]
    true_crossings = read_crossings(truth) if truth else None
    with show_progress() as on_progress:
        result = audit_recording(
            Detector(**config.detector.model_dump()),
            config.resolve_sources()[0],
            CounterSet(camera, None).lines,
            out,
            truth=true_crossings,
            exclude=[zone.points for zone in camera.exclude],
            options=camera.get_stream_options(),
            on_progress=on_progress,
        )
    print((_format_json if as_json else _format_text)(result, truth is not None))


def _describe_score(score: CrossingScore, has_truth: bool) -> dict[str, float]:
    if not has_truth:
        return {"counted": score.counted_count}
    counts = {"counted": score.counted_count, "true": score.true_count, "matched": score.matched_count}
    return {**counts, "precision": score.precision, "recall": score.recall, "f1": score.f1}


def _describe_total(result: AuditResult, has_truth: bool) -> dict[str, float]:
    first, *others = result.scores.values()
    return _describe_score(sum(others, first), has_truth)


def _format_json(result: AuditResult, has_truth: bool) -> str:
    lines = [
        {"line": name, "direction": direction, **_describe_score(score, has_truth)}
        for (name, direction), score in result.scores.items()
    ]
    paths = {"page": str(result.page_path), "csv": str(result.counted_path)}
    return json.dumps({**paths, "lines": lines, "total": _describe_total(result, has_truth)})


def _format_text(result: AuditResult, has_truth: bool) -> str:
    from rich.table import Column

    from edgeheads.cli.formatters import format_table
    from edgeheads.utils.text import escape_control_characters

    total = _describe_total(result, has_truth)
    records = [(key, _describe_score(score, has_truth)) for key, score in result.scores.items()]
    rows = [
        [*key, *(f"{value:.3f}" if isinstance(value, float) else str(value) for value in record.values())]
        for key, record in [*records, (("total", ""), total)]
    ]
    columns = [Column("line"), Column("direction"), *(Column(name, justify="right") for name in total)]
    page_path = escape_control_characters(str(result.page_path))
    return f"{format_table(columns, rows)}\n\nOpen {page_path} in a browser to check the crossings."
