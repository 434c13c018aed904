"""The disk cache of serialized TensorRT engines.

An engine takes minutes to build, and is valid only for the model, GPU, library versions and options of its build.
"""

from __future__ import annotations

import hashlib
import logging
from pathlib import Path

from platformdirs import user_cache_path

from edgeheads.utils.filesystem import write_atomically

log = logging.getLogger(__name__)


def compute_engine_key(model: bytes, *build_parameters: object) -> str:
    """Return the cache key of an engine.

    Args:
        model: The serialized ONNX model.
        build_parameters: Every other value that the engine depends on. Each needs a deterministic `repr`.
    """
    return hashlib.sha256(model + repr(build_parameters).encode()).hexdigest()[:32]


def get_engine_path(key: str) -> Path:
    """Return the file that holds, or will hold, the engine of `key`."""
    return user_cache_path("edgeheads") / "tensorrt" / f"{key}.engine"


def load_engine(key: str) -> bytes | None:
    """Return the engine stored under `key`, or None if it is missing or unreadable."""
    try:
        return get_engine_path(key).read_bytes()
    except OSError:
        return None


def store_engine(key: str, engine: bytes) -> None:
    """Store `engine` under `key`, or log a warning if the cache is not writable.

    The write is atomic, so neither a power failure nor a concurrent process can leave a partial engine.
    """
    path = get_engine_path(key)
    try:
        write_atomically(path, engine)
    except OSError as error:
        log.warning(
            "cannot write %s (%s), so every start builds an engine: set XDG_CACHE_HOME to a writable directory",
            path.parent,
            error.strerror,
        )
