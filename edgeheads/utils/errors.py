"""The exceptions for expected failures. The CLI prints them as one line, without a traceback."""

from __future__ import annotations


class EdgeheadsError(Exception):
    """The base class of all edgeheads exceptions. The message states the cause."""


class InputError(EdgeheadsError, ValueError):
    """An image, label file, model, source or setting is invalid."""


class UnavailableError(EdgeheadsError, RuntimeError):
    """A package, backend or device is missing. The message says how to install it."""
