"""`edgeheads synthesize`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from edgeheads.utils.text import format_count

_DEFAULT_IMAGE_COUNT, _DEFAULT_CLIP_COUNT = 1000, 5


def command(
    out: Annotated[Path, Option(help="The new directory to write.")],
    images: Annotated[int | None, Option(min=0, help="Labeled images.  [default: 1000, or 0 with --clips]")] = None,
    clips: Annotated[int | None, Option(min=0, help="Clips with tracks.  [default: 5, or 0 with --images]")] = None,
    seconds: Annotated[float, Option(help="The length of each clip.")] = 20.0,
    fps: Annotated[float, Option(help="The frame rate of the clips.")] = 15.0,
    textures: Annotated[
        list[Path] | None,
        Option(help="A labeled dataset from which to crop hair, clothes and backgrounds. Repeatable."),
    ] = None,
    seed: Annotated[int, Option(help="Seeds every scene.")] = 0,
) -> None:
    """Render overhead training images, and door clips with exact tracks and crossings.

    \b
    Example:
      edgeheads synthesize --out overhead --images 2000 --clips 5
    """
    from edgeheads.cli.progress import show_progress
    from edgeheads.labels.loader import load_split_or_all
    from edgeheads.synthesis.writer import SynthesisConfig, write_synthetic_data

    if images is None and clips is None:
        images, clips = _DEFAULT_IMAGE_COUNT, _DEFAULT_CLIP_COUNT
    config = SynthesisConfig(images or 0, clips or 0, seconds, fps, seed)
    with show_progress() as on_progress:
        samples = [sample for path in textures or () for sample in load_split_or_all(path, None, "train", None)]
        write_synthetic_data(out, config, samples, on_progress=on_progress)
    print(f"{out}: {format_count(config.image_count, 'image')} and {format_count(config.clip_count, 'clip')}")
