"""`edgeheads anchors`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from edgeheads.cli import options
from edgeheads.cli.formatters import format_table
from edgeheads.utils.errors import InputError

_DEFAULT_MAX_K = 12  # the curve extends at least this far, to show where more anchors stop raising the mean IoU


def command(
    sets: Annotated[list[Path], Argument(help="Dataset directories or label files.")],
    k: Annotated[int, Option("--k", "-k", min=1, max=64, help="The number of anchors.")] = 9,
    size: Annotated[int, Option(min=0, help="Scale each image's long side to this; 0 disables scaling.")] = 640,
    split: Annotated[str | None, Option(help="train, val or test.  [default: train, or the only one]")] = None,
    classes: options.Classes = None,
    seed: Annotated[int, Option(help="The seed of the k-means initialization.")] = 0,
    plot: Annotated[Path | None, Option(help="Plot the mean IoU against k in this PNG, SVG or PDF file.")] = None,
    as_json: options.Json = False,
) -> None:
    """Cluster the sizes of labeled heads into anchors, and show the mean IoU for each number of anchors.

    \b
    Example:
      edgeheads anchors my-labels --k 3 --plot anchors.png
    """
    import numpy as np
    from rich.table import Column

    from edgeheads.cli.plots import check_plot_path, save_plot
    from edgeheads.cli.progress import show_progress
    from edgeheads.labels.loader import load_split_or_all
    from edgeheads.ops.anchors import compute_mean_iou, kmeans_anchors

    if plot:
        check_plot_path(plot)
    skipped_images: list[str] = []
    samples = []
    with show_progress() as on_progress:
        for path in sets:
            samples += load_split_or_all(path, split, "train", classes, skipped_images.append, on_progress=on_progress)
    head_sizes = np.concatenate([sample.compute_head_sizes(size) for sample in samples])
    distinct_count = len(np.unique(head_sizes.view(np.uint64)))  # each float32 width and height pair as one value
    if distinct_count < k:
        raise InputError(f"--k {k} needs at least {k} distinct head sizes, but the labels have {distinct_count}")

    max_k = min(max(k, _DEFAULT_MAX_K), distinct_count)
    anchors_by_k = {count: kmeans_anchors(head_sizes, count, seed) for count in range(1, max_k + 1)}
    mean_ious = {count: compute_mean_iou(head_sizes, anchors) for count, anchors in anchors_by_k.items()}
    if plot:
        series = {f"{len(head_sizes)} heads": (list(mean_ious), list(mean_ious.values()))}
        save_plot(plot, series, xlabel="Anchors", ylabel="Mean IoU")
    if as_json:
        print(json.dumps({"heads": len(head_sizes), "anchors": anchors_by_k[k].tolist(), "mean_iou": mean_ious}))
    else:
        print(f"Anchors for {len(head_sizes)} heads, as width x height:")
        print("  ".join(f"{width:.1f}x{height:.1f}" for width, height in anchors_by_k[k]), end="\n\n")
        columns = [Column("k", justify="right", min_width=2), Column("mean IoU", justify="right")]
        print(format_table(columns, ([str(count), f"{mean_iou:.3f}"] for count, mean_iou in mean_ious.items())))
    if skipped_images:
        raise Exit(1)
