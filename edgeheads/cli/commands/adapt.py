"""`edgeheads adapt`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from edgeheads.adaptation.config import AdaptationConfig
from edgeheads.cli import options
from edgeheads.cli.geometry import Lines, parse_geometry
from edgeheads.environment.dependencies import require_extra
from edgeheads.utils.text import escape_control_characters

if TYPE_CHECKING:
    from edgeheads.adaptation.workflow import AdaptationResult

_TERMS_NOTICE = (
    "The model inherits the terms of the initial model. The bundled weights, and every model adapted from them, are "
    "for non-commercial research only."
)


def command(
    source: Annotated[str, Argument(help="A video file, a directory of frames, or a live camera.")],
    out: Annotated[Path, Option(metavar="DIR", help="The new model directory. It also receives both audits.")],
    minutes: Annotated[float, Option(help="The time budget for training steps.")] = AdaptationConfig.minutes,
    steps: Annotated[int | None, Option(help="A step budget for training, instead of the time limit.")] = None,
    record_minutes: Annotated[float | None, Option(help="How long to record a live camera.")] = None,
    line: Lines = None,
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="Score the audits against this CSV file of time,line,direction.")
    ] = None,
    data: Annotated[
        list[Path] | None, Option(help="A dataset or a directory of images that must not be forgotten. Repeatable.")
    ] = None,
    model: Annotated[str, Option(help="The initial model: nano, small or a directory.")] = AdaptationConfig.model,
    size: Annotated[int | None, Option(help="The long side of the new model's input.  [default: by head size]")] = None,
    fps: options.Fps = AdaptationConfig.fps,
    device: Annotated[Literal["cpu", "cuda"] | None, Option(help="[default: cuda if available]")] = None,
    seed: Annotated[int, Option(help="Seeds the synthetic images and the augmentation.")] = AdaptationConfig.seed,
) -> None:
    """Fine-tune a model to one fixed camera, without labels, and audit its counts before and after.

    Without --line, the audits use the horizontal and the vertical center line.

    \b
    Examples:
      edgeheads adapt door.mp4 --out door-model --line door=0,0.5,1,0.5
      edgeheads adapt rtsp://camera/sub --record-minutes 10 --out door-model --minutes 10
    """
    config = AdaptationConfig(model, minutes, steps, record_minutes, tuple(data or ()), size, fps, device, seed)
    require_extra("train", "torch", "safetensors", "onnx")
    from edgeheads.adaptation.workflow import adapt_model
    from edgeheads.cli.progress import show_progress
    from edgeheads.evaluation.crossings import read_crossings
    from edgeheads.service import make_config
    from edgeheads.service.counters import CounterSet

    site = make_config(
        {"cameras": [{"source": source, "lines": [parse_geometry("--line", text) for text in line or ()]}]}
    )
    lines, true_crossings = CounterSet(site.cameras[0], None).lines, read_crossings(truth) if truth else None
    with show_progress() as on_progress:
        result = adapt_model(
            site.resolve_sources()[0], out, config, lines=lines, truth=true_crossings, on_progress=on_progress
        )
    print(f"Wrote the model {escape_control_characters(str(out))}, with an input size of {result.size}.\n")
    print(_format_audits(result, truth is not None))
    print(_TERMS_NOTICE)


def _format_audits(result: AdaptationResult, has_truth: bool) -> str:
    from rich.table import Column

    from edgeheads.cli.formatters import format_table

    names = ["before", "after", *(["true", "F1 before", "F1 after"] if has_truth else [])]
    rows = []
    for key, before in result.before.scores.items():
        after = result.after.scores[key]
        truth_cells = [str(before.true_count), f"{before.f1:.3f}", f"{after.f1:.3f}"] if has_truth else []
        rows.append([*key, str(before.counted_count), str(after.counted_count), *truth_cells])
    columns = [Column("line"), Column("direction"), *(Column(name, justify="right") for name in names)]
    caveat = (
        "The model was trained on this recording, so audit another one to measure its accuracy."
        if has_truth
        else "These are counts, not accuracy: without --truth, only the audits show which model is right."
    )
    pages = " and ".join(escape_control_characters(str(audit.page_path)) for audit in (result.before, result.after))
    return f"{format_table(columns, rows)}\n\n{caveat}\nCompare {pages}."
