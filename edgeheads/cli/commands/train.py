"""`edgeheads train`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Option

from edgeheads.cli.options import Classes
from edgeheads.cli.progress import show_progress
from edgeheads.environment.dependencies import require_extra
from edgeheads.model.architecture import ARCHITECTURES
from edgeheads.training.config import TrainingConfig
from edgeheads.training.recipe import create_training_config, load_recipe, parse_weighted_dataset


def command(
    context: Context,
    out: Annotated[Path, Option(help="The model directory to write.")],
    sets: Annotated[
        list[str] | None, Argument(help="Dataset directories or label files, each with an optional =WEIGHT.")
    ] = None,
    recipe: Annotated[Path | None, Option(help="A TOML file of settings. Other arguments override it.")] = None,
    data: Annotated[
        Path | None, Option(help="The base of the recipe's relative paths.  [default: the recipe's directory]")
    ] = None,
    classes: Classes = None,
    init: Annotated[str | None, Option(help="The model to fine-tune.  [default: nano]")] = None,
    architecture: Annotated[
        str | None, Option(help=f"Train from scratch, or expand --init into it: {', '.join(ARCHITECTURES)}.")
    ] = None,
    teacher: Annotated[str | None, Option(help="A model to distill from, in addition to the labels.")] = None,
    minutes: Annotated[float, Option(help="The time budget for training steps.")] = TrainingConfig.minutes,
    steps: Annotated[int | None, Option(help="A step budget, instead of --minutes.")] = None,
    batch: Annotated[int, Option(help="Crops in a step, for each process.")] = TrainingConfig.batch,
    crop: Annotated[int, Option(help="The side of a crop, in pixels.")] = TrainingConfig.crop,
    size: Annotated[int | None, Option(help="The long side of the model's input.  [default: by model]")] = None,
    learning_rate: Annotated[float | None, Option(help="[default: 0.0003; expanded 0.002; from scratch 0.008]")] = None,
    empty_weight: Annotated[
        float | None, Option(help="Mine hard negatives in images without labels, and weight their loss by this factor.")
    ] = None,
    seed: Annotated[int, Option(help="Seeds the weights, the anchors and the augmentation.")] = TrainingConfig.seed,
    device: Annotated[str | None, Option(help="cpu or cuda.  [default: cuda if available]")] = None,
    compile: Annotated[bool, Option(help="Spend a minute or two on torch.compile, for faster GPU steps.")] = False,
    resume: Annotated[bool, Option(help="Continue from the checkpoint in --out.")] = False,
    export: Annotated[bool, Option(help="Write and check the ONNX files after training.")] = True,
) -> None:
    """Train or fine-tune a model on COCO, Pascal VOC, YOLO or CrowdHuman labels.

    \b
    Example:
      edgeheads train my-labels --out my-model --minutes 10
    """
    if not recipe and not sets:
        raise BadParameter("pass at least one dataset, or --recipe", param_hint="SETS")
    if data and not recipe:
        raise BadParameter("it requires --recipe", param_hint="--data")
    # The other parameters are named as the fields of TrainingConfig. Only explicit ones override a recipe.
    settings: dict[str, Any] = {
        name: value
        for name, value in context.params.items()
        if name not in ("sets", "recipe", "data") and _is_explicit(context, name)
    }
    if sets:
        settings["datasets"] = [{"path": path, "weight": weight} for path, weight in map(parse_weighted_dataset, sets)]
    config = load_recipe(recipe, data, **settings) if recipe else create_training_config(settings)
    require_extra("train", "torch", "safetensors", *(["onnx"] if config.export else []))
    from edgeheads.training.workflow import train_model

    with show_progress() as on_progress:
        results = train_model(config, on_progress)
    for path, metrics in results.items():
        print(f"{path}: AP50 {metrics.ap50:.3f}, AP50-95 {metrics.ap50_95:.3f}, F1 {metrics.f1:.3f}")


def _is_explicit(context: Context, parameter_name: str) -> bool:
    source = context.get_parameter_source(parameter_name)
    return source is not None and source.name == "COMMANDLINE"
