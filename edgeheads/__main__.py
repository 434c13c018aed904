"""The process entry point. It configures signals, warnings and standard output, and then calls `cli.main`."""

import gc
import io
import os
import signal
import sys
import warnings
from contextlib import suppress


def _handle_interrupt(*_: object) -> None:
    # A second KeyboardInterrupt would abort the join of the worker threads, and Python crashes if one is still in C++.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def _suppress_pillow_warnings() -> None:
    """The filters are appended, so that -W and PYTHONWARNINGS take precedence."""
    # This is DecompressionBombWarning, matched without importing Pillow. `imaging.MAX_PIXELS` replaces its lower limit.
    warnings.filterwarnings("ignore", "Image size", RuntimeWarning, r"PIL\.Image", append=True)
    # Malformed metadata leaves an image usable, and any other damage raises an error that names the file.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg|Png)ImagePlugin", append=True)


def _reserve_stdout() -> None:
    """Move `sys.stdout` to a new file descriptor, and redirect descriptor 1 to standard error.

    NVIDIA's GStreamer elements print to descriptor 1, which would corrupt the records on standard output.
    """
    with suppress(OSError, AttributeError):  # either stream may be closed
        stdout_descriptor, stderr_descriptor = sys.stdout.fileno(), sys.stderr.fileno()
        sys.stdout = os.fdopen(os.dup(stdout_descriptor), "w", encoding=sys.stdout.encoding)
        os.dup2(stderr_descriptor, stdout_descriptor)


def run() -> int:
    """Run the CLI as the main program, and return its exit status."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job starts with SIGINT ignored
        signal.signal(signal.SIGINT, _handle_interrupt)
    if "track" in sys.argv[1:3]:  # other commands accept /dev/stdout as a file, which is descriptor 1
        _reserve_stdout()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    _suppress_pillow_warnings()
    try:
        from edgeheads.cli.main import main

        return main()
    except KeyboardInterrupt:
        return 130
    finally:
        # A failed write is already handled. Python would retry it at exit, and print a traceback.
        with suppress(OSError, AttributeError):
            sys.stdout.close()
        gc.freeze()  # the collections at interpreter exit would take a tenth of a short command's time


if __name__ == "__main__":
    raise SystemExit(run())
