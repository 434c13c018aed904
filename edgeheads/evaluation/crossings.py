"""Line crossings as truth: derived from tracks, read from and written to CSV, and scored against counted ones."""

from __future__ import annotations

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edgeheads.labels.parsing import parse_number, wrap_parse_errors
from edgeheads.utils.text import escape_csv_cell, format_csv_rows

CSV_COLUMNS = ("time", "line", "direction")
TOLERANCE_SECONDS = 1.0

Direction = Literal["in", "out"]
DIRECTIONS: tuple[Direction, ...] = ("in", "out")

_DELIMITERS = ",;\t|"
_MAX_HEADER_LENGTH = 2000
_ROUNDING_SECONDS = 1e-9  # 2.2 - 1.0 exceeds 1.2 in floating point


class LineCrossing(NamedTuple):
    """One passage over the line named `line`, at `time` seconds from the first frame."""

    time: float
    line: str
    direction: Direction


@dataclass(frozen=True)
class CrossingScore:
    """The outcome of pairing counted crossings with true ones. A ratio with nothing to divide by is 1."""

    matched_count: int = 0
    counted_count: int = 0
    true_count: int = 0

    def __add__(self, other: CrossingScore) -> CrossingScore:
        return CrossingScore(
            self.matched_count + other.matched_count,
            self.counted_count + other.counted_count,
            self.true_count + other.true_count,
        )

    @property
    def precision(self) -> float:
        return self.matched_count / self.counted_count if self.counted_count else 1.0

    @property
    def recall(self) -> float:
        return self.matched_count / self.true_count if self.true_count else 1.0

    @property
    def f1(self) -> float:
        total = self.counted_count + self.true_count
        return 2 * self.matched_count / total if total else 1.0


def match_crossings(counted: Sequence[LineCrossing], truth: Sequence[LineCrossing]) -> list[tuple[int, int]]:
    """Pair as many crossings as possible, one to one, within a line, a direction and `TOLERANCE_SECONDS`.

    Returns:
        Pairs of an index into `counted` and an index into `truth`.
    """
    unmatched = defaultdict(list)
    for index in sorted(range(len(truth)), key=truth.__getitem__, reverse=True):
        unmatched[truth[index][1:]].append(index)
    pairs, tolerance = [], TOLERANCE_SECONDS + _ROUNDING_SECONDS
    # With equal tolerances on a time axis, taking the earliest feasible partner gives a maximum matching.
    for index in sorted(range(len(counted)), key=counted.__getitem__):
        time, candidates = counted[index].time, unmatched[counted[index][1:]]
        while candidates and truth[candidates[-1]].time < time - tolerance:
            candidates.pop()
        if candidates and truth[candidates[-1]].time <= time + tolerance:
            pairs.append((index, candidates.pop()))
    return pairs


def score_crossings(counted: Sequence[LineCrossing], truth: Sequence[LineCrossing]) -> CrossingScore:
    """Return the precision, recall and F1 of `counted`, by the pairs of `match_crossings`."""
    return CrossingScore(len(match_crossings(counted, truth)), len(counted), len(truth))


def derive_crossings(tracks: ArrayLike, line: ArrayLike, name: str, margin: float) -> list[LineCrossing]:
    """Return the crossings of true tracks, in order of time. This shares no code with the counter that it checks.

    Args:
        tracks: (N, 4) rows of time in seconds, track id, and x and y in pixels.
        line: (2, 2) start and end, in pixels. "In" is upward for a line drawn left to right.
        name: The line's name.
        margin: A track has changed sides once it is this many pixels past the line.
    """
    rows = np.asarray(tracks, float).reshape(-1, 4)
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    start, end = np.asarray(line, float)
    length = math.dist(start, end)
    x, y = (end - start) / length
    crossings = []
    for track_id in np.unique(rows[:, 1]):
        track = rows[rows[:, 1] == track_id]
        distances, offsets = ((track[:, 2:] - start) @ np.array([[y, x], [-x, y]])).T
        clear = np.flatnonzero(np.abs(distances) > margin)
        for index in clear[1:][np.diff(distances[clear] > 0)]:
            last_before = np.flatnonzero(distances[:index] * distances[index] < 0)[-1]
            if 0 <= offsets[last_before] <= length:
                crossings.append(LineCrossing(float(track[index, 0]), name, "in" if distances[index] > 0 else "out"))
    return sorted(crossings)


def format_crossings(crossings: Iterable[LineCrossing]) -> str:
    """Return the text of a `crossings.csv`."""
    rows = ((f"{time:.2f}", escape_csv_cell(line), direction) for time, line, direction in crossings)
    return format_csv_rows([CSV_COLUMNS, *rows])


def read_crossings(path: Path) -> list[LineCrossing]:
    """Read a `crossings.csv`, in the order of its rows.

    The columns may have any order and case, and a unit as in "Time (s)". Other columns, rows above the header, empty
    rows and `#` comments are ignored. A time is in seconds, or `[H:]MM:SS`, with a decimal point or comma.

    Raises:
        InputError: The file is unreadable or has no header, or a row has an invalid time, line or direction.
    """
    with wrap_parse_errors(path):
        text_lines = path.read_text("utf-8-sig").split("\n")
        header_index, delimiter, column_indices = _find_header(text_lines)
    crossings: list[LineCrossing] = []
    # A comment becomes an empty row, which keeps the line numbers.
    body = ("" if re.match(r"\s*#( |$)", text) else text.rstrip(" ") + "\n" for text in text_lines[header_index + 1 :])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        with wrap_parse_errors(f"{path}, line {header_index + reader.line_num + 2}"):
            try:
                cells = next(reader)
            except StopIteration:
                return crossings
            except csv.Error as error:
                raise ValueError(f"a quote is unclosed or misplaced: {error}") from error
            values = [cells[index].strip() if index < len(cells) else "" for index in column_indices]
            if any(values) and list(map(_normalize_column_name, values)) != list(CSV_COLUMNS):
                crossings.append(_parse_crossing(values, delimiter))


def _normalize_column_name(cell: str) -> str:
    return re.sub(r"[ _]*[(\[]?(?<![a-z])(s|sec|seconds)[)\]]?$", "", cell.strip().lower())


def _find_header(rows: Sequence[str]) -> tuple[int, str, list[int]]:
    """Return the index of the header in `rows`, its delimiter, and the index of each of `CSV_COLUMNS` in it."""
    for row_index, text in enumerate(rows):
        if "direction" not in text.lower():
            continue
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([text[:_MAX_HEADER_LENGTH]], delimiter=delimiter, skipinitialspace=True))
            names = list(map(_normalize_column_name, cells))
            if set(CSV_COLUMNS) <= set(names):
                if repeated_names := [name for name in CSV_COLUMNS if names.count(name) > 1]:
                    raise ValueError(f"the header has more than one column named {repeated_names[0]!r}")
                return row_index, delimiter, [names.index(name) for name in CSV_COLUMNS]
    raise ValueError(f"expected a CSV file with the header {','.join(CSV_COLUMNS)}")


def _parse_crossing(values: Sequence[str], delimiter: str) -> LineCrossing:
    time, line, direction = values
    if delimiter == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", time):
        raise ValueError(f"the time {time!r} is ambiguous: write {time.replace(',', '')} or {time.replace(',', '.')}")
    seconds = _parse_time(time)
    if not line:
        raise ValueError("the name of the line is empty")
    if (direction := direction.lower()) not in DIRECTIONS:
        raise ValueError(f"direction must be 'in' or 'out', not {values[2]!r}")
    unescaped_line = line[1:] if escape_csv_cell(line[1:]) == line else line
    return LineCrossing(seconds, unescaped_line, "in" if direction == "in" else "out")


def _parse_time(text: str) -> float:
    """Parse seconds, `MM:SS` or `H:MM:SS` into seconds."""
    match = re.fullmatch(
        r"\+?(\d+(?::[0-5]?\d){1,2}(?:[.,]\d+)?|(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)\s*s?", text.lower()
    )
    if not match:
        raise ValueError(f"time must be seconds from the start of the clip, as in 75.5 or 1:15.5, not {text!r}")
    return sum(parse_number(part) * 60**power for power, part in enumerate(reversed(match[1].split(":"))))
