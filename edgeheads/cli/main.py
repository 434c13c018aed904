"""The CLI's dispatcher: it runs a subcommand, logs to standard error, and reports an expected failure as one line."""

from __future__ import annotations

import errno
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from edgeheads import __version__
from edgeheads.utils.errors import EdgeheadsError
from edgeheads.utils.text import escape_control_characters

SUBCOMMANDS = (
    "detect",
    "track",
    "blur",
    "audit",
    "adapt",
    "train",
    "eval",
    "anchors",
    "synthesize",
    "export",
    "bench",
    "doctor",
)


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because a progress bar replaces it to keep messages above the bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        try:
            message = "\n".join(map(escape_control_characters, self.format(record).split("\n")))
            print(prefix + message, file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"edgeheads {__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Detect, track and count human heads. `edgeheads COMMAND --help` shows a subcommand's options and an example."""


def _build_app(subcommands: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback()(_declare_global_options)
    for name in subcommands:
        app.command(name)(import_module(f"edgeheads.cli.commands.{name}").command)
    return app


def _format_error(error: Exception) -> str:
    if isinstance(error, typer.TyperException):
        return error.format_message()
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "cannot write the output: the disk is full"
    return str(error)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the CLI.

    Args:
        arguments: The command line without the program name. None uses `sys.argv`.

    Returns:
        The exit status: 0 for success, 2 for an error of the argument parser, and 1 for any other failure.
    """
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    # Importing only the requested subcommand shortens startup.
    app = _build_app(arguments[:1] if arguments[0] in SUBCOMMANDS else SUBCOMMANDS)
    logger, handler = logging.getLogger("edgeheads"), _StderrHandler()
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        return app(arguments, prog_name="edgeheads", standalone_mode=False) or 0
    except (EdgeheadsError, OSError, typer.TyperException) as error:
        logger.error("%s", " ".join(_format_error(error).splitlines()))
        return getattr(error, "exit_code", 1)
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
