"""Assembly of the page: the files in `static`, the results and the images, as one self-contained HTML file."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from edgeheads.audit.previews import PREVIEW_FPS
from edgeheads.audit.spool import ImageSpool, encode_json
from edgeheads.evaluation.crossings import LineCrossing, match_crossings
from edgeheads.pages import read_base_style

FORMAT_VERSION = 1  # of the verdicts in the browser's storage
MAX_PREVIEW_BYTES = 50_000_000
_SIGNATURE = b"<!doctype html>\n<!-- edgeheads audit "


class PageImages(NamedTuple):
    """The records of `EvidenceRecorder`, `SlitScanRecorder` and `PreviewRecorder`."""

    evidence: ImageSpool
    tiles: ImageSpool
    previews: ImageSpool


def is_audit_page(path: Path, counted_csv: bytes | None = None) -> bool:
    """Return whether `write_page` wrote `path`, and if `counted_csv` is given, whether it was for that content."""
    prefix = _SIGNATURE if counted_csv is None else _create_header(counted_csv)
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(prefix)) == prefix


def describe_crossings(counted: Sequence[LineCrossing], truth: Sequence[LineCrossing]) -> dict[str, object]:
    """Return the page's `counted` crossings, each with the `trueTime` of its match or None, and the `missed` ones."""
    matches = dict(match_crossings(counted, truth))
    matched_indices = set(matches.values())
    return {
        "counted": [
            {**crossing._asdict(), "trueTime": truth[matches[index]].time if index in matches else None}
            for index, crossing in enumerate(counted)
        ],
        "missed": [crossing._asdict() for index, crossing in enumerate(truth) if index not in matched_indices],
    }


def write_page(path: Path, summary: Mapping[str, object], images: PageImages, counted_csv: bytes) -> None:
    """Write the page, without holding its images in memory.

    Args:
        path: The output file.
        summary: The JSON-serializable results. Verdicts are stored under their hash, so they apply to no other run.
        images: The images. Previews are subsampled to about `MAX_PREVIEW_BYTES`.
        counted_csv: The content of the accompanying CSV file, whose checksum lets a later run detect edits.
    """
    template, style, script = (
        (files(__package__) / "static" / name).read_bytes() for name in ("page.html", "page.css", "page.js")
    )
    style = read_base_style() + style
    head, tail = template.replace(b"/* page.css */", style).replace(b"/* page.js */", script).split(b"/* data */")
    preview_step = max(1, math.ceil(images.previews.byte_count / MAX_PREVIEW_BYTES))
    storage_key = f"edgeheads-audit-v{FORMAT_VERSION}-{hashlib.sha256(encode_json(summary)).hexdigest()}"
    metadata = {**summary, "storageKey": storage_key, "previewSeconds": preview_step / PREVIEW_FPS}
    with path.open("wb") as file:
        file.write(_create_header(counted_csv) + head.partition(b"\n")[2])  # the header replaces the doctype
        file.write(b'{"summary":' + encode_json(metadata))
        for name, spool in images._asdict().items():
            file.write(f',"{name}":'.encode())
            file.writelines(spool.generate_json_array(preview_step if spool is images.previews else 1))
        file.write(b"}" + tail)


def _create_header(counted_csv: bytes) -> bytes:
    return _SIGNATURE + hashlib.sha256(counted_csv).hexdigest().encode() + b" -->\n"
