"""The review page: the moments most likely to show an unblurred head, and the ID of each track.

Its images are taken from the output, so it reveals nothing that the output does not.
"""

from __future__ import annotations

import json
import shutil
import tempfile
import threading
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeheads.anonymization.analysis import FrameRecord
from edgeheads.environment.opencv import cv2
from edgeheads.imaging import ImageArray
from edgeheads.ops.boxes import box_area, intersect_boxes
from edgeheads.pages import encode_data_url, read_base_style
from edgeheads.pipeline.blur_regions import Boxes
from edgeheads.structures.detections import Detections
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import check_output_path, staging_directory
from edgeheads.utils.text import escape_control_characters

MAX_MOMENT_COUNT = 24
_SIGNATURE = b"<!doctype html>\n<!-- edgeheads blur -->\n"
_MOMENT_LONG_SIDE, _TRACK_LONG_SIDE = 800, 200
_MIN_BLURRED_FRACTION = 0.5  # of a candidate's area, inside one blurred box
_PREDICTION_RANK_FACTOR = 0.01  # ranks a blurred track without a detection below the unblurred candidates
_SUGGESTED_SECONDS = 0.5  # of an added box, on each side of its moment
_TRACK_CONTEXT = np.array([-1.5, -0.75, 1.5, 2.25])  # head sizes around the box; clothing identifies the person
_OUTLINE_COLOR = (10, 214, 255)


class _Moment(NamedTuple):
    rank: float
    order: float | str
    html: str


def check_review_path(path: Path | None) -> None:
    """Raise `InputError` unless `path` is None, unused, or an earlier review page."""
    if path:
        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{path}: the review page must end in .html")
        check_output_path(path, is_directory=False, is_own_output=_is_review_page)


class ReviewPage:
    """Collects the page's content in constant memory. `add_image` is thread-safe.

    Args:
        path: The HTML file. With None, nothing is collected or written.
        title: The name of the input.
    """

    def __init__(self, path: Path | None, title: str) -> None:
        self._path, self._title = path, title
        self._moments: dict[int | str, _Moment] = {}  # by second of the video, or by image name
        self._lock = threading.Lock()
        self._track_cards = tempfile.TemporaryFile()  # noqa: SIM115
        self._last_track_id = 0

    def add_frame(self, image: ImageArray, record: FrameRecord, blurred_boxes: Boxes) -> None:
        """Consider the next blurred (H, W, 3) frame, given the (N, 4) pixel boxes that were blurred in it."""
        if not self._path:
            return
        time, tracks = record.time, record.tracks
        label = f"{int(time // 60)}:{time % 60:05.2f}, frame {record.frame_index}"
        interval = {"start": round(max(time - _SUGGESTED_SECONDS, 0), 2), "end": round(time + _SUGGESTED_SECONDS, 2)}
        if candidate := _find_unblurred_candidate(record.candidates, blurred_boxes):
            self._add_moment(int(time), time, image, label, candidate, interval)
        elif len(predicted := tracks[(tracks.ids > 0) & ~tracks.detected]):
            self._add_moment(int(time), time, image, label, predicted[0], interval, is_predicted=True)
        for index in np.argsort(tracks.ids):
            if (track_id := int(tracks.ids[index])) > self._last_track_id:
                self._last_track_id = track_id
                self._track_cards.write(_format_track_card(image, tracks.xyxy[index], track_id, label).encode())

    def add_image(self, image: ImageArray, name: str, candidates: Detections, blurred_boxes: Boxes) -> None:
        """Consider a blurred still image, given its detections below the threshold and the boxes that were blurred."""
        if self._path and (candidate := _find_unblurred_candidate(candidates, blurred_boxes)):
            with self._lock:
                self._add_moment(name, name, image, name, candidate, {})

    def write_page(self) -> None:
        """Write the file atomically."""
        if not self._path:
            return
        template = (files(__package__) / "review.html").read_bytes().partition(b"\n")[2]
        head, middle, before_tracks, tail = template.replace(b"/* base.css */", read_base_style()).split(
            b"<!-- slot -->"
        )
        moments = "".join(moment.html for moment in sorted(self._moments.values(), key=lambda moment: moment.order))
        with staging_directory(self._path.parent) as directory, (directory / self._path.name).open("wb") as file:
            file.writelines(
                [_SIGNATURE, head, _escape_text(self._title).encode(), middle, moments.encode(), before_tracks]
            )
            self._track_cards.seek(0)
            shutil.copyfileobj(self._track_cards, file)
            file.write(tail)

    def close(self) -> None:
        """Delete the temporary file."""
        self._track_cards.close()

    def _add_moment(
        self,
        key: int | str,
        order: float | str,
        image: ImageArray,
        label: str,
        head: Detections,
        interval: dict[str, float],
        *,
        is_predicted: bool = False,
    ) -> None:
        moments, score = self._moments, float(head.scores[0])
        rank = score * _PREDICTION_RANK_FACTOR if is_predicted else score
        if key in moments or len(moments) >= MAX_MOMENT_COUNT:
            replaced_key = key if key in moments else min(moments, key=lambda other: moments[other].rank)
            if rank <= moments[replaced_key].rank:
                return
            del moments[replaced_key]
        box = head.xyxy[0]
        padded_box = box + np.tile(box[2:] - box[:2], 2) * (-0.5, -0.5, 0.5, 0.5)
        entry = json.dumps({"box": np.rint(padded_box).astype(int).tolist(), **interval})
        reason = (
            "Blurred at a predicted position" if is_predicted else f"Possible head, not blurred (score {score:.2f})"
        )
        html = (
            f'<figure class="panel">{_format_image(image, padded_box, _MOMENT_LONG_SIDE, reason)}<figcaption>'
            f"<b>{_escape_text(label)}</b><p>{reason}</p><code>{escape(entry)}</code></figcaption></figure>\n"
        )
        moments[key] = _Moment(rank, order, html)


def _is_review_page(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def _find_unblurred_candidate(candidates: Detections, blurred_boxes: Boxes) -> Detections | None:
    overlaps = box_area(intersect_boxes(candidates.xyxy[:, None], blurred_boxes[None])).max(1, initial=0)
    unblurred = candidates[overlaps < _MIN_BLURRED_FRACTION * box_area(candidates.xyxy)]
    return unblurred[int(unblurred.scores.argmax())] if len(unblurred) else None


def _format_track_card(image: ImageArray, box: Boxes, track_id: int, label: str) -> str:
    height, width = image.shape[:2]
    context = box + _TRACK_CONTEXT * max(*(box[2:] - box[:2]), 8)
    left, top, right, bottom = context.clip(0, (width, height, width, height)).astype(int)
    picture = _format_image(image[top:bottom, left:right], box - (left, top, left, top), _TRACK_LONG_SIDE, "Track")
    return (
        f'<figure class="panel">{picture}<figcaption><code>--keep {track_id}</code>'
        f'<p class="muted">{label}</p></figcaption></figure>\n'
    )


def _format_image(image: ImageArray, box: Boxes, long_side: int, description: str) -> str:
    """Return an `img` element of `image` resized to `long_side` pixels, with `box` outlined."""
    height, width = image.shape[:2]
    scale = long_side / max(height, width)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    resized = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
    left, top, right, bottom = np.rint(box * scale).astype(int).tolist()
    cv2.rectangle(resized, (left, top), (right, bottom), _OUTLINE_COLOR, 2)
    return f'<img alt="{description}" src="{encode_data_url(resized)}">'


def _escape_text(text: str) -> str:
    return escape(escape_control_characters(text))
