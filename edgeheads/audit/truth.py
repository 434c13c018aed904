"""Comparison of counted crossings with true ones, for the lines of one audit."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from edgeheads.evaluation.crossings import DIRECTIONS, CrossingScore, Direction, LineCrossing, score_crossings
from edgeheads.utils.errors import InputError
from edgeheads.utils.text import escape_control_characters, format_count

log = logging.getLogger(__name__)


def split_truth(
    truth: Sequence[LineCrossing], line_names: Sequence[str]
) -> tuple[list[LineCrossing], list[LineCrossing]]:
    """Assign true crossings to lines by name: exactly if possible, and otherwise ignoring case.

    Returns:
        The crossings of `line_names`, in the spelling of `line_names`, and those of other lines.

    Raises:
        InputError: `truth` has crossings, but none of them is of one of `line_names`.
    """
    names_by_key = {escape_control_characters(name).strip().casefold(): name for name in line_names}
    audited, others = [], []
    for crossing in truth:
        name = crossing.line if crossing.line in line_names else names_by_key.get(crossing.line.casefold())
        if name is None:
            others.append(crossing)
        else:
            audited.append(crossing._replace(line=name))
    if others:
        other_names = ", ".join(map(repr, sorted({crossing.line for crossing in others})[:5]))
        if not audited:
            raise InputError(
                f"the truth has crossings of {other_names}, but none of {', '.join(map(repr, line_names))}: "
                f"give each line its name in the truth, as in --line {others[0].line}=X,Y,X,Y"
            )
        log.warning("not scored: %s of other lines (%s)", format_count(len(others), "true crossing"), other_names)
    return audited, others


def score_lines(
    counted: Sequence[LineCrossing], truth: Sequence[LineCrossing], line_names: Sequence[str]
) -> dict[tuple[str, Direction], CrossingScore]:
    """Return the score of each line and direction, including those without crossings."""
    return {
        key: score_crossings(*([item for item in items if item[1:] == key] for items in (counted, truth)))
        for key in ((name, direction) for name in line_names for direction in DIRECTIONS)
    }
