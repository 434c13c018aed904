"""Formatting of output for terminals, CSV and JSON. User-supplied names are escaped so that they stay plain text."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any
from unicodedata import category

if TYPE_CHECKING:
    from numpy.typing import NDArray


def escape_csv_cell(text: str) -> str:
    """Escape `text` so that a spreadsheet does not evaluate it as a formula."""
    text = escape_control_characters(text)  # also covers a leading tab or line break
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def format_csv_rows(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows` as CSV text with LF line endings."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def escape_control_characters(text: str) -> str:
    """Replace control characters and undecodable bytes with escapes, so that a terminal prints one literal line."""
    return "".join(ascii(char)[1:-1] if category(char) in ("Cc", "Cs") else char for char in text)


def format_count(count: int, noun: str) -> str:
    """Return a count with its regular singular or plural noun, such as "1 head" or "2 heads"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def round_boxes_and_scores(xyxy: NDArray[Any], scores: NDArray[Any]) -> tuple[list[list[float]], list[float]]:
    """Round detections for text output, in float64 so that no spurious digits are printed.

    Args:
        xyxy: (N, 4) boxes, in pixels.
        scores: (N,) scores.

    Returns:
        The boxes with 2 decimals and the scores with 4, as lists.
    """
    return xyxy.astype(float).round(2).tolist(), scores.astype(float).round(4).tolist()


def summarize_error(error: object) -> str:
    """Return another library's error message as one line of at most 300 characters."""
    return " ".join(str(error).split())[:300]
