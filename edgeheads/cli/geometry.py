"""The options that take points, and their parser."""

from __future__ import annotations

import re
from typing import Annotated, Any

from typer import Option

from edgeheads.utils.errors import InputError

POINTS_METAVAR = "[NAME=]X,Y,X,Y"

Lines = Annotated[
    list[str] | None,
    Option(metavar=POINTS_METAVAR, help="Count crossings of a line. Drawn top to bottom, its 'in' is rightward."),
]
Exclusions = Annotated[list[str] | None, Option(metavar="X,Y,X,Y,...", help="Ignore heads in a polygon.")]


def parse_geometry(option: str, value: str) -> dict[str, Any]:
    """Parse `[NAME=]X,Y,X,Y...` into the table of a line or a zone."""
    name, _, points = value.rpartition("=")
    try:
        coordinates = [float(token) for token in re.findall(r"[^\s,;()\[\]]+", points)]
        return {"name": name, "points": list(zip(coordinates[::2], coordinates[1::2], strict=True))}
    except ValueError:
        raise InputError(f"{option} {value}: expected pairs of numbers from 0 to 1, as in 0.5,0,0.5,1") from None
