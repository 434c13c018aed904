"""Benchmark output: Markdown tables and the hardware description.

It uses no third-party package, so that the GPU benchmarks run with only torch and triton installed.
"""

from __future__ import annotations

import platform
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

from edgeheads.utils.concurrency import count_usable_cores

_REPORTED_CPU_FLAGS = ("avx2", "avx512f", "avx512_vnni", "amx_int8", "asimddp")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table. A float gets three decimals; pass a string for any other format."""
    lines = [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(len(line[column]) for line in lines if column < len(line)) for column in range(len(header))]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print(f"| {' | '.join(map(str.ljust, line, widths))} |", flush=True)


def describe_hardware(*distributions: str) -> str:
    """Return one line with the CPU, the usable core count, and the versions of Python and of `distributions`."""
    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    cpu_flags = fields.get("flags", fields.get("Features", "")).split()
    features = [flag for flag in _REPORTED_CPU_FLAGS if flag in cpu_flags]
    processor = " ".join([fields.get("model name", platform.machine()), *features])
    versions = [f"{name} {metadata.version(name)}" for name in distributions]
    return ", ".join([processor, f"{count_usable_cores()} cores", f"Python {platform.python_version()}", *versions])
