"""`edgeheads eval`."""

from __future__ import annotations

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from edgeheads.cli import options
from edgeheads.cli.formatters import format_table
from edgeheads.pipeline.options import DetectorOptions
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import check_output_path
from edgeheads.utils.text import escape_control_characters

if TYPE_CHECKING:
    from edgeheads.evaluation import Metrics

log = logging.getLogger(__name__)

_COLUMNS = {  # the header and the format specification of each metric
    "images": ("Images", "d"),
    "heads": ("Heads", "d"),
    "ap50": ("AP50", ".3f"),
    "ap50_95": ("AP50-95", ".3f"),
    "precision": ("Precision", ".3f"),
    "recall": ("Recall", ".3f"),
    "f1": ("F1", ".3f"),
    "count_error": ("Count error", ".2f"),
    "count_bias": ("Count bias", "+.2f"),
}


def command(
    sets: Annotated[list[Path], Argument(help="Dataset directories or label files. Each gets its own row.")],
    split: Annotated[str | None, Option(help="train, val or test.  [default: val, or the only one]")] = None,
    classes: options.Classes = None,
    plot: Annotated[Path | None, Option(help="Plot the precision-recall curve in this PNG, SVG or PDF file.")] = None,
    results: Annotated[Path | None, Option(help="Write one dataset's detections to this COCO result file.")] = None,
    as_json: options.Json = False,
    model: options.Model = str(DetectorOptions.model),
    backend: options.Backend = DetectorOptions.backend,
    precision: options.Precision = DetectorOptions.precision,
    size: options.Size = DetectorOptions.size,
    conf: options.Conf = DetectorOptions.conf,
    tile: options.Tile = "auto",
    threads: options.Threads = DetectorOptions.threads,
) -> None:
    """Evaluate a model on labeled images.

    AP uses every detection with a score of at least 0.01, and the other metrics use those that reach --conf. An
    unusable image is reported and skipped, and the exit status is then 1.

    \b
    Example:
      edgeheads eval my-labels --model my-model --plot curve.png
    """
    from edgeheads.cli.plots import check_plot_path, save_plot
    from edgeheads.cli.progress import show_progress
    from edgeheads.evaluation import score
    from edgeheads.evaluation.evaluator import detect_samples
    from edgeheads.labels.loader import load_split_or_all
    from edgeheads.labels.writers import is_coco_results_file, write_coco_results
    from edgeheads.pipeline.detector import Detector

    if plot:
        check_plot_path(plot)
    if results:
        if len(sets) > 1:
            raise InputError(f"--results takes one dataset, not {len(sets)}, because their image IDs would collide")
        check_output_path(results, is_directory=False, is_own_output=is_coco_results_file)
    skipped_images: list[str] = []

    def report_skipped_image(message: str) -> None:
        skipped_images.append(message)
        log.warning("skipped %s", message)

    with show_progress() as on_progress:
        datasets = {
            path: load_split_or_all(path, split, "val", classes, skipped_images.append, on_progress=on_progress)
            for path in sets
        }
    tile_mode = options.TILE_SETTINGS[tile]
    # The threads process one image each, so inference is single-threaded.
    # Detector validates `backend` and `precision`, which are arbitrary strings here.
    detector = Detector(model, backend, precision, size, conf, tile_mode, threads=1)  # type: ignore[arg-type]
    log.info(
        "%s on %s in %s, size %d, conf %g", model, detector.backend, detector.precision, detector.size, detector.conf
    )

    metrics_by_dataset = {}
    for path, dataset in datasets.items():
        with show_progress() as on_progress:
            samples, detections = detect_samples(
                detector, dataset, report_skipped_image, threads, on_progress=on_progress
            )
        if not samples:
            raise InputError(f"{path}: none of its images can be decoded")
        metrics_by_dataset[str(path)] = score(samples, detections, detector.conf)
        if results:
            write_coco_results(results, samples, detections)
    if plot:
        curves = {}
        for name, metrics in metrics_by_dataset.items():
            if metrics.heads:
                label = f"{escape_control_characters(name)}: AP50 {metrics.ap50:.3f}"
                curves[label] = metrics.curve.recall, metrics.curve.precision
        save_plot(plot, curves, xlabel="Recall", ylabel="Precision at IoU 0.5", xlim=(0, 1), ylim=(0, 1.02))
    if as_json:
        print("\n".join(json.dumps({"set": name, **metrics.to_dict()}) for name, metrics in metrics_by_dataset.items()))
    else:
        print(_format_metrics_table(metrics_by_dataset))
    if skipped_images:
        raise Exit(1)


def _format_metrics_table(metrics_by_dataset: dict[str, Metrics]) -> str:
    from rich.table import Column

    rows = []
    for name, metrics in metrics_by_dataset.items():
        values = metrics.to_dict()
        cells = ["-" if values[key] is None else format(values[key], spec) for key, (_, spec) in _COLUMNS.items()]
        rows.append([*cells, name])
    return format_table([*(Column(header, justify="right") for header, _ in _COLUMNS.values()), Column("Set")], rows)
