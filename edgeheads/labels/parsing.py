"""The interface of the format parsers, and the parsing functions that they have in common."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol
from xml.etree.ElementTree import Element, ParseError, fromstring

from edgeheads.labels.annotations import EMPTY_BOX, Box, Record
from edgeheads.labels.path_resolver import PathResolver
from edgeheads.utils.errors import InputError

IGNORE_FLAG_NAMES = ("difficult", "ignore")
_HEADER_BYTES = 8192

RecordLoader = Callable[[], Record]
"""Parses one image's labels. It is deferred so that an `InputError` skips only that image, and to report progress."""


@dataclass
class LoadWarnings:
    """The recoverable errors of one `load_labels` call.

    Attributes:
        skipped_images: The error message of each skipped image.
        locations: For each category of warning, where it occurred.
    """

    skipped_images: list[str] = field(default_factory=list)
    locations: dict[str, list[object]] = field(default_factory=dict)

    def add(self, category: str, location: object) -> None:
        """Record one occurrence of a warning."""
        self.locations.setdefault(category, []).append(location)

    def format_summaries(self) -> list[str]:
        """Return one line for each category, with its count and its first location."""
        return [
            f"{category}: {len(locations)} (first: {locations[0]})" for category, locations in self.locations.items()
        ]


class LabelSource(Protocol):
    """Label files of one format, located by layout detection and not yet parsed."""

    def parse(self, resolver: PathResolver, warnings: LoadWarnings) -> list[RecordLoader]:
        """Return a loader for each image. Raise `InputError` for an error that affects all of them."""


@contextmanager
def wrap_parse_errors(location: object) -> Iterator[None]:
    """Convert the exceptions that a malformed file causes into an `InputError` that starts with `location`."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{location}: {error} is missing") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{location}: not UTF-8 text: save it as UTF-8") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{location}: not valid JSON: {error}") from error
    except ParseError as error:
        raise InputError(f"{location}: not valid XML: {error}") from error
    except OSError as error:
        raise InputError(f"{location}: {error.strerror}") from error
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError) as error:
        raise InputError(f"{location}: {error}") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the 1-based number and the stripped text of each line that is neither blank nor a comment."""
    with wrap_parse_errors(path):
        lines = map(str.strip, path.read_text("utf-8-sig").split("\n"))
    return [(line_number, line) for line_number, line in enumerate(lines, 1) if line and not line.startswith("#")]


def read_file_header(path: Path) -> bytes:
    """Return the start of a file, to identify its format by ASCII keywords. It is empty for an unreadable file."""
    try:
        with path.open("rb") as file:
            return file.read(_HEADER_BYTES).replace(b"\0", b"")  # JSON and XML may be UTF-16
    except OSError:  # parsing the file reports this error
        return b""


def read_xml(path: Path) -> Element:
    """Return the root of an XML file, with lowercase tags and no namespaces. Raise `InputError` if it is malformed."""
    with wrap_parse_errors(path):
        root = fromstring(path.read_bytes().lstrip())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def compute_bounding_box(points: Sequence[tuple[float, float]]) -> Box:
    """Return the xyxy box around (x, y) points, or `EMPTY_BOX` if there are none."""
    if not points:
        return EMPTY_BOX
    x_values, y_values = zip(*points, strict=True)
    return min(x_values), min(y_values), max(x_values), max(y_values)


def parse_number(value: Any) -> float:
    """Parse a finite number, or raise `ValueError`.

    A comma is a decimal separator: tools in European locales write 0,5, and coordinates have no thousands separator.
    """
    try:
        number = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{value!r} is not a number")
    return number


def parse_flag(value: Any) -> bool:
    """Parse a flag given as a number, a boolean or the text of either. An absent flag is false."""
    return bool(value) and str(value).strip().lower() not in ("", "0", "0.0", "false", "no", "unspecified")


def parse_xywh_box(xywh: Any) -> Box:
    """Convert a JSON [x, y, width, height] list to xyxy, or raise `ValueError`. An empty value gives `EMPTY_BOX`."""
    if not xywh:
        return EMPTY_BOX
    if not isinstance(xywh, list) or len(xywh) != 4:
        raise ValueError(f"a box must be [x, y, width, height], not {xywh!r}")
    x, y, width, height = map(parse_number, xywh)
    return x, y, x + width, y + height


def lowercase_keys(mapping: dict[Any, Any]) -> dict[str, Any]:
    """Return a copy of `mapping` with lowercase string keys."""
    return {str(key).lower(): value for key, value in mapping.items()}
