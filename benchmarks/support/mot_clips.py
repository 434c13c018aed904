"""Clips with body boxes in MOTChallenge format: DATA/video/NAME/video.mp4 and DATA/video/NAME/gt.txt."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edgeheads.ops.boxes import xywh_to_xyxy

_MOT16_COLUMN_COUNT = 9  # MOT16 adds a class and a visibility
_PEDESTRIAN_CLASS = 1
_MIN_VISIBILITY = 0.5


class GroundTruth(NamedTuple):
    """The P people in one frame."""

    bodies: np.ndarray
    """(P, 4) xyxy pixels."""
    ids: np.ndarray
    """(P,)."""
    is_ignored: np.ndarray
    """(P,) whether the person counts neither as a true positive nor as a false negative."""


def find_clip_directories(data_directory: Path) -> list[Path]:
    """Return the clip directories under `data_directory`/video, or exit if there are none."""
    if directories := sorted(path.parent for path in (data_directory / "video").glob("*/gt.txt")):
        return directories
    raise SystemExit(f"{data_directory / 'video'} has no subdirectory with a gt.txt")


def decode_video(path: Path) -> tuple[list[np.ndarray], float]:
    """Return all BGR frames of a video, and its frame rate."""
    capture, images = cv2.VideoCapture(str(path)), []
    while (image := capture.read()[1]) is not None:
        images.append(image)
    if not images:
        raise SystemExit(f"{path} has no decodable frame")
    return images, capture.get(cv2.CAP_PROP_FPS)


def load_ground_truth(path: Path, frame_indices: Iterable[int] | None = None) -> list[GroundTruth]:
    """Read a gt.txt.

    People flagged as ignored are ignored, as are those that MOT16 marks as mostly occluded or not pedestrians. Older
    sequences have no visibility column, so no detector reaches a recall of 1 on them.

    Args:
        path: Rows of `frame,id,left,top,width,height,flag,...`, with frames numbered from 1.
        frame_indices: The frames to return, in order, numbered from 0. None selects all up to the last labeled one.
    """
    rows = np.loadtxt(path, delimiter=",", ndmin=2)
    is_ignored = rows[:, 6] == 0
    if rows.shape[1] == _MOT16_COLUMN_COUNT:
        is_ignored |= (rows[:, 7] != _PEDESTRIAN_CLASS) | (rows[:, 8] < _MIN_VISIBILITY)
    if frame_indices is None:
        frame_indices = range(int(rows[:, 0].max()))
    bodies, ids = xywh_to_xyxy(rows[:, 2:6]), rows[:, 1].astype(int)
    masks = (rows[:, 0] == index + 1 for index in frame_indices)
    return [GroundTruth(bodies[mask], ids[mask], is_ignored[mask]) for mask in masks]
