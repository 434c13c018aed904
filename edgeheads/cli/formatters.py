"""Text output: aligned tables, and the formats of `edgeheads detect`."""

from __future__ import annotations

import io
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from edgeheads.utils.text import escape_control_characters, escape_csv_cell, format_csv_rows, round_boxes_and_scores

if TYPE_CHECKING:
    from rich.table import Column

    from edgeheads.pipeline.image_files import FileResult


def format_table(columns: Sequence[Column], rows: Iterable[Sequence[str]]) -> str:
    """Render a borderless table. Cells are plain text, and are never wrapped or cut to the terminal's width.

    Args:
        columns: The header and alignment of each column. Rich stores the cells in them, so they cannot be reused.
        rows: The cells.

    Returns:
        The lines, with two spaces between columns and no trailing whitespace.
    """
    from rich.console import Console
    from rich.table import Table

    table, buffer = Table(*columns, box=None, pad_edge=False), io.StringIO()
    for row in rows:
        table.add_row(*map(escape_control_characters, row))
    Console(file=buffer, width=sys.maxsize, color_system=None, markup=False, emoji=False).print(table)
    return "\n".join(line.rstrip() for line in buffer.getvalue().rstrip().split("\n"))


class DetectionFormat(NamedTuple):
    """An output format that is printed incrementally: a header, and then the lines of each image."""

    format_header: Callable[[Sequence[str]], str]  # from the zone names
    format_result: Callable[[FileResult], str]
    format_failure: Callable[[str, int], str] = lambda name, zone_count: ""


def _format_table_header(zone_names: Sequence[str]) -> str:
    zone_cells = "".join(f"{escape_control_characters(name):>5}  " for name in zone_names)
    return f"heads  {zone_cells}{'size':>11}  file\n"


def _format_table_row(result: FileResult) -> str:
    """The widths are fixed, because each row is printed before the next is known."""
    size = f"{result.width}x{result.height}"
    zone_cells = "".join(f"{count:>{max(5, len(name))}}  " for name, count in result.zone_counts.items())
    return f"{len(result.heads):>5}  {zone_cells}{size:>11}  {escape_control_characters(str(result.path))}\n"


def _format_json_line(result: FileResult) -> str:
    boxes, scores = round_boxes_and_scores(result.heads.xyxy, result.heads.scores)
    heads = [{"xyxy": box, "score": score} for box, score in zip(boxes, scores, strict=True)]
    record = {"file": str(result.path), "width": result.width, "height": result.height, "count": len(heads)}
    if result.zone_counts:
        record["zones"] = {name: {"count": count} for name, count in result.zone_counts.items()}
    return json.dumps({**record, "heads": heads}) + "\n"


def _format_csv_header(zone_names: Sequence[str], head_columns: Sequence[str] = ()) -> str:
    zone_columns = [escape_csv_cell(f"{name}_count") for name in zone_names]
    return format_csv_rows([["file", "width", "height", "count", *zone_columns, *head_columns]])


def _get_image_cells(result: FileResult) -> list[object]:
    name = escape_csv_cell(str(result.path))
    return [name, result.width, result.height, len(result.heads), *result.zone_counts.values()]


def _format_csv_lines(result: FileResult) -> str:
    boxes, scores = round_boxes_and_scores(result.heads.xyxy, result.heads.scores)
    image_cells = _get_image_cells(result)
    rows = [[*image_cells, *box, score] for box, score in zip(boxes, scores, strict=True)]
    # An image with no heads has one row, which distinguishes it from an image that failed.
    return format_csv_rows(rows or [[*image_cells, *[""] * 5]])


DETECTION_FORMATS = {
    "table": DetectionFormat(_format_table_header, _format_table_row),
    "jsonl": DetectionFormat(lambda zone_names: "", _format_json_line),
    "csv": DetectionFormat(
        lambda zone_names: _format_csv_header(zone_names, ("left", "top", "right", "bottom", "score")),
        _format_csv_lines,
    ),
    "counts": DetectionFormat(
        _format_csv_header,
        lambda result: format_csv_rows([_get_image_cells(result)]),
        lambda name, zone_count: format_csv_rows([[escape_csv_cell(name), *[""] * (3 + zone_count)]]),
    ),
}
