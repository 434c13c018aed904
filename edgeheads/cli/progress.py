"""Progress bars, drawn on standard error if it is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from edgeheads.utils.progress import ProgressCallback


def create_progress_bar() -> Progress:
    """Create a transient progress display. Markup is disabled, because descriptions may contain file names."""
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        # Rich sends redirected output to its own console, which would move piped results to standard error.
        redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
    )


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield an `on_progress` callback for library functions, which draws the current operation as one bar."""
    with create_progress_bar() as progress_bar:
        task = progress_bar.add_task("", visible=False)
        yield lambda description, completed, total: progress_bar.update(
            task, description=description, completed=completed, total=total, visible=completed < total
        )
