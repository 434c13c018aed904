"""Progress reporting for long operations. Library code calls a callback, and only the CLI draws."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

ProgressCallback = Callable[[str, float, float], None]
"""Called with the description of the current operation, the completed amount and the total amount."""


def report_progress(
    items: Iterable[Item], total: int, description: str, on_progress: ProgressCallback | None
) -> Iterator[Item]:
    """Yield `items`, and call `on_progress` before the first one and after each one is processed."""
    if on_progress:
        on_progress(description, 0, total)
    for completed, item in enumerate(items, 1):
        yield item
        if on_progress:
            on_progress(description, completed, total)
