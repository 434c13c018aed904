"""Option types that several subcommands have in common. `DetectorOptions` has their defaults."""

from __future__ import annotations

from typing import Annotated, Literal

from typer import Option

Model = Annotated[str, Option(help="nano, small, a model directory or an ONNX file.")]
Backend = Annotated[str, Option(help="auto, cpu, cuda, tensorrt, triton or reference.")]
Precision = Annotated[str | None, Option(help="int8, fp16 or fp32.  [default: by backend]")]
Size = Annotated[int | None, Option(help="The long side of the network input, in pixels.  [default: by model]")]
Conf = Annotated[float | None, Option(help="The minimum score.  [default: by model]")]
Tile = Annotated[Literal["auto", "on", "off"], Option(help="Also process large images in tiles.")]
Threads = Annotated[int | None, Option(min=1, help="CPU threads.  [default: by core count]")]
DetectEvery = Annotated[int, Option(help="Detect on every Nth frame.")]
Lookahead = Annotated[float, Option(help="Seconds of delay, for smoother tracks.")]
Fps = Annotated[float | None, Option(help="The frame rate of a directory of frames.")]
Classes = Annotated[
    list[str] | None, Option("--class", help="A class to treat as head. Repeatable.  [default: by name]")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

TILE_SETTINGS: dict[str, Literal["auto"] | bool] = {"auto": "auto", "on": True, "off": False}
