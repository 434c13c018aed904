"""Bounded sampling of sequences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")


class _Entry(NamedTuple):
    time: float
    priority: float


class TimelineSampler(Generic[Item]):
    """Keeps at most `capacity` items, spread over time: of the two closest in time, the lower priority is evicted.

    Args:
        capacity: The maximum item count, at least 1.
        on_evict: Called with each evicted item.

    Attributes:
        items: The retained items, in order of time.
    """

    def __init__(self, capacity: int, on_evict: Callable[[Item], object]) -> None:
        self.items: list[Item] = []
        self._entries: list[_Entry] = []
        self._capacity, self._on_evict = capacity, on_evict

    def add_item(self, time: float, priority: float, create_item: Callable[[], Item]) -> None:
        """Offer an item at `time`, which must not decrease. `create_item` is called only if the item is retained."""
        entries = self._entries
        entries.append(_Entry(time, priority))
        if len(entries) > self._capacity:
            first = min(range(self._capacity), key=lambda index: entries[index + 1].time - entries[index].time)
            evicted_index = first if entries[first].priority < entries[first + 1].priority else first + 1
            del entries[evicted_index]
            if evicted_index == self._capacity:
                return
            self._on_evict(self.items.pop(evicted_index))
        self.items.append(create_item())


def select_evenly(items: Sequence[Item], max_count: int) -> list[Item]:
    """Return up to `max_count` evenly spaced items, including the first and the last."""
    count = min(max_count, len(items))
    return [items[index * (len(items) - 1) // max(1, count - 1)] for index in range(count)]
