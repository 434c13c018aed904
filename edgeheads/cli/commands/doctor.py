"""`edgeheads doctor`."""

from __future__ import annotations

import json
from itertools import chain

import typer

from edgeheads.cli import options
from edgeheads.utils.text import escape_control_characters


def command(as_json: options.Json = False) -> None:
    """Check the platform, GPU, OpenCV, GStreamer and ONNX Runtime, and print the fix for each problem.

    It changes nothing. The exit status is 1 if there is a problem; a note is only advice.

    \b
    Example:
      edgeheads doctor
    """
    from edgeheads.diagnostics.checks import check_backends, check_system
    from edgeheads.diagnostics.system_info import collect_system_info

    system, has_problem = collect_system_info(), False
    for finding in chain(check_system(system), check_backends(system)):
        has_problem |= finding.level == "problem"
        if as_json:
            print(json.dumps(finding._asdict()))
            continue
        print(f"{finding.level:<9}{finding.topic:<14}{escape_control_characters(finding.detail)}")
        if finding.fix:
            print(f"{'':<23}fix: {finding.fix}")
    if has_problem:
        raise typer.Exit(1)
