"""Interleaved timing of alternative implementations."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Timing:
    """The median and the minimum latency of one call, in milliseconds."""

    median: float
    best: float


def time_interleaved(
    calls: Mapping[str, Callable[[], object]],
    rounds: int = 20,
    repeats: int = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, Timing]:
    """Time the calls in round-robin order, so that a change in system load affects all of them equally.

    Args:
        calls: The functions to time, by name. Each gets one untimed warm-up call.
        rounds: The number of passes over `calls`.
        repeats: The number of consecutive calls of one function in a round.
        clock: Returns seconds. On a loaded system, pass `time.process_time` and read `Timing.best`.

    Returns:
        The timing of each call, under the same names.
    """
    for call in calls.values():
        call()
    latencies_ms: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            for _ in range(repeats):
                start = clock()
                call()
                latencies_ms[name].append((clock() - start) * 1000)
    return {name: Timing(median(values), min(values)) for name, values in latencies_ms.items()}
