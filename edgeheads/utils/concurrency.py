"""Parallel processing of many files. Image decoders and ONNX Runtime release the GIL, so threads are sufficient."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_DEFAULT_WORKERS = 8  # each worker holds a decoded image in memory


def count_usable_cores() -> int:
    """Return the number of cores in this process's affinity mask, which in a container can be far below the total."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_default_worker_count() -> int:
    """Return the default number of images to process in parallel."""
    return min(count_usable_cores(), _MAX_DEFAULT_WORKERS)


def map_ordered(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """Apply `function` to `items` in a thread pool, with memory use independent of their number.

    Args:
        function: Called once for each item. Its exception is raised in place of its result.
        items: Consumed lazily, at most `2 * workers` ahead of the results.
        workers: The number of threads. With 1, `function` runs in the calling thread.

    Yields:
        The results, in the order of `items`. Closing the generator cancels the calls that have not started.
    """
    if workers == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers, "edgeheads")
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
