"""Line plots for `--plot`. They need the `eval` extra."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from edgeheads.environment.dependencies import require_extra
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import check_output_path, write_atomically

_CREATOR = "edgeheads plot"  # stored in the metadata, to identify the files that a later run may replace


def check_plot_path(path: Path) -> None:
    """Check that a plot can be saved, before its data is computed.

    Raises:
        InputError: The suffix is unsupported, or `path` is not writable or holds something other than an earlier plot.
        UnavailableError: Matplotlib is not installed.
    """
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot path '{path}' must end in .png, .svg or .pdf")
    require_extra("eval", "matplotlib")
    check_output_path(path, is_directory=False, is_own_output=lambda file: _CREATOR.encode() in file.read_bytes())


def save_plot(path: Path, series: Mapping[str, tuple[ArrayLike, ArrayLike]], **axes_properties: object) -> None:
    """Save a line plot.

    Args:
        path: The output file, whose suffix selects the format.
        series: The x and y values of each line, by legend label.
        **axes_properties: Passed to Matplotlib's `Axes.set`.
    """
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(6.4, 4.8), dpi=150, layout="constrained")
    axes = figure.subplots()
    lines = [axes.plot(x, y)[0] for x, y in series.values()]
    axes.set(**axes_properties)
    axes.xaxis.set_major_locator(MaxNLocator(integer=axes.get_xlim()[1] > 2, steps=[1, 2, 5, 10]))
    axes.grid(alpha=0.3)
    for label in axes.legend(lines, list(series), loc="lower center").get_texts():
        label.set_parse_math(False)  # labels are paths, which may contain $
    buffer = io.BytesIO()
    figure.savefig(buffer, format=path.suffix[1:].lower(), metadata={"Creator": _CREATOR})
    write_atomically(path, buffer.getvalue())
