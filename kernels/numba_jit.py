"""The Numba compilation options of the CPU kernels."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import numba

logger = logging.getLogger(__name__)

# NumPy's error model omits the zero check on division, which would prevent vectorization.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}


def compile_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function` at its first call, and cache the machine code on disk if a cache directory is writable."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        # A shared temporary directory is not a safe fallback: Numba would load code that another user put there.
        logger.debug("kernel %s is not cached: set NUMBA_CACHE_DIR to a writable directory", function.__name__)
        return numba.njit(**_OPTIONS)(function)
