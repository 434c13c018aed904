"""The `edgeheads export` subcommand."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

from typer import Argument, Option

from edgeheads.cli.options import Classes
from edgeheads.environment.dependencies import require_extra
from edgeheads.utils.errors import InputError

if TYPE_CHECKING:
    from edgeheads.labels import Sample


def command(
    model: Annotated[str, Argument(help="nano, small, or a model directory.")],
    sets: Annotated[
        list[Path] | None,
        Argument(
            help="Dataset directories or label files. INT8 is calibrated on train, and validated on val if it exists."
        ),
    ] = None,
    images: Annotated[
        list[str] | None,
        Option(help="Unlabeled images for calibration and validation: a directory, file or glob. Repeatable."),
    ] = None,
    target: Annotated[Literal["cpu", "jetson"], Option(help="jetson adds the INT8 file for TensorRT.")] = "cpu",
    out: Annotated[
        Path | None, Option(help="The model directory to write.  [default: MODEL, or ./MODEL-export for a bundled one]")
    ] = None,
    classes: Classes = None,
) -> None:
    """Write a model's FP32, FP16 and INT8 ONNX files, if they preserve its accuracy.

    \b
    Examples:
      edgeheads export my-model my-labels
      edgeheads export nano --images frames/ --target jetson --out nano-jetson
    """
    from edgeheads.cli.progress import show_progress
    from edgeheads.labels import MissingSplitError, load_labels
    from edgeheads.labels.loader import load_split_or_all
    from edgeheads.model.artifacts import resolve_model_directory

    model_directory = resolve_model_directory(model)
    if not sets and not images:
        raise InputError("INT8 needs calibration images: pass a dataset, or --images with a directory of frames")
    require_extra("export", "torch", "safetensors", "onnx")
    if out is None and model_directory != Path(model):  # never write into the installed package
        out = Path(f"{model}-export")
    unlabeled_samples = _find_unlabeled_samples(images or [])
    train_samples: list[Sample] = []
    val_samples: list[Sample] = []
    with show_progress() as on_progress:
        for path in sets or []:
            train_samples += load_split_or_all(path, None, "train", classes, on_progress=on_progress)
            with suppress(MissingSplitError):
                val_samples += load_labels(path, "val", classes, on_progress=on_progress)

        from edgeheads.export.pipeline import export_model  # imports PyTorch, so only after the inputs are accepted

        # Among labeled validation images, an unlabeled one would count as containing no heads.
        report = export_model(
            model_directory,
            train_samples + unlabeled_samples,
            target,
            check=val_samples or train_samples,
            output=out,
            on_progress=on_progress,
        )
    print(report)


def _find_unlabeled_samples(sources: list[str]) -> list[Sample]:
    import numpy as np

    from edgeheads.imaging.discovery import find_images
    from edgeheads.labels import Sample

    def raise_input_error(message: str) -> NoReturn:
        raise InputError(message)

    no_boxes = np.empty((0, 4), np.float32)
    # A sample's size is needed only for its labels, so no image is opened yet.
    return [Sample(path, 0, 0, no_boxes, no_boxes) for path in find_images(sources, raise_input_error)]
