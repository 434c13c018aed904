"""Helpers for the tests of readers and streams."""

import threading

from edgeheads import LineCounter


def list_reader_threads():
    return [thread for thread in threading.enumerate() if thread.name == "edgeheads-reader"]


def count_crossings(frames):
    """Return the numbers of rightward and leftward crossings of the vertical center line."""
    line = LineCounter((0.5, 0), (0.5, 1))
    for frame in frames:
        line.update(frame)
    return line.in_count, line.out_count
