"""Writers for YOLO and COCO labels, and for COCO result files.

Labels are never overwritten, because an existing file may contain manual corrections.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edgeheads.imaging import IMAGE_SUFFIXES
from edgeheads.labels.annotations import Sample
from edgeheads.ops.boxes import xyxy_to_xywh
from edgeheads.utils.filesystem import check_output_path, generate_numbered_names, staging_directory, write_atomically
from edgeheads.utils.progress import ProgressCallback, report_progress

if TYPE_CHECKING:
    from edgeheads.structures.detections import Detections


def write_yolo(
    output_directory: Path, samples: Sequence[Sample], *, on_progress: ProgressCallback | None = None
) -> None:
    """Write a new YOLO dataset: copies of the images in `images/`, labels in `labels/`, and `data.yaml`.

    A failure leaves no partial dataset. Ignore regions are omitted, since the format has none.

    Args:
        output_directory: A new or empty directory.
        samples: The labeled images.
        on_progress: Called after each image.

    Raises:
        InputError: `output_directory` is not empty or not writable.
    """
    check_output_path(output_directory, is_directory=True)
    with staging_directory(output_directory) as staging:
        image_directory, label_directory = staging / "images", staging / "labels"
        image_directory.mkdir()
        label_directory.mkdir()
        (label_directory / "classes.txt").write_text("head\n")  # labelImg reads the class names from here
        stems = report_progress(_generate_unique_stems(samples), len(samples), "Copying", on_progress)
        for sample, stem in zip(samples, stems, strict=True):
            xyxy = sample.boxes.astype(np.float64) / ([sample.width, sample.height] * 2)
            cxcywh = np.hstack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]])
            lines = ("0 {:.7f} {:.7f} {:.7f} {:.7f}\n".format(*box) for box in cxcywh.tolist())
            (label_directory / f"{stem}.txt").write_text("".join(lines))
            # Loaders list images by suffix, but identify the format by content.
            suffix = sample.path.suffix if sample.path.suffix.lower() in IMAGE_SUFFIXES else ".jpg"
            shutil.copyfile(sample.path, image_directory / f"{stem}{suffix}")
        (staging / "data.yaml").write_text("train: images\nval: images\nnames:\n  0: head\n")


def write_coco(path: Path, samples: Sequence[Sample], *, on_progress: ProgressCallback | None = None) -> None:
    """Write a new COCO label file, with image paths relative to it and ignore regions as `iscrowd` annotations.

    Args:
        path: A file that does not exist.
        samples: The labeled images. Their image IDs count from 1.
        on_progress: Called after each image.

    Raises:
        InputError: `path` exists or is not writable.
    """
    check_output_path(path, is_directory=False)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    base_directory = path.parent.resolve()
    for image_id, sample in enumerate(report_progress(samples, len(samples), "Writing labels", on_progress), 1):
        file_name = Path(os.path.relpath(sample.path.parent.resolve() / sample.path.name, base_directory)).as_posix()
        images.append({"id": image_id, "file_name": file_name, "width": sample.width, "height": sample.height})
        for is_crowd, boxes in enumerate((sample.boxes, sample.ignored)):
            for box in _convert_to_coco_boxes(boxes):
                region = {"bbox": box, "area": round(box[2] * box[3], 3), "iscrowd": is_crowd}
                annotations.append({"id": len(annotations) + 1, "image_id": image_id, "category_id": 1, **region})
    categories = [{"id": 1, "name": "head"}]
    _write_json(
        path, {"info": {}, "licenses": [], "categories": categories, "images": images, "annotations": annotations}
    )


def write_coco_results(path: Path, samples: Sequence[Sample], detections: Sequence[Detections]) -> None:
    """Write a result file for `pycocotools`.

    Args:
        path: The output file, which is replaced if it exists.
        samples: The images. Those without `coco_ids` get the IDs that `write_coco` assigns.
        detections: One `Detections` for each sample.
    """
    results = []
    for default_id, (sample, image_detections) in enumerate(zip(samples, detections, strict=True), 1):
        image_id, category_id = sample.coco_ids or (default_id, 1)
        boxes = _convert_to_coco_boxes(image_detections.xyxy)
        for box, score in zip(boxes, image_detections.scores.tolist(), strict=True):
            results.append({"image_id": image_id, "category_id": category_id, "bbox": box, "score": round(score, 6)})
    _write_json(path, results)


def is_coco_results_file(path: Path) -> bool:
    """Return whether the file is empty or starts like the output of `write_coco_results`."""
    with path.open("rb") as file:
        return file.read(12) in (b"", b"[]", b'[{"image_id"')


def _generate_unique_stems(samples: Sequence[Sample]) -> Iterator[str]:
    """Yield a label file stem for each sample: a.jpg, a.png and other/a.jpg become a, a-2 and a-3."""
    used_stems = {"classes"}
    candidates: dict[str, Iterator[str]] = {}  # resuming each sequence keeps many equal stems linear in time
    for sample in samples:
        base = sample.path.stem.lstrip(".") or "image"  # loaders skip hidden files
        names = candidates.setdefault(base, generate_numbered_names(base))
        stem = next(name for name in names if name.casefold() not in used_stems)
        used_stems.add(stem.casefold())
        yield stem


def _convert_to_coco_boxes(xyxy: NDArray[np.float32]) -> list[list[float]]:
    return xyxy_to_xywh(xyxy).astype(np.float64).round(3).tolist()


def _write_json(path: Path, content: object) -> None:
    write_atomically(path, json.dumps(content, separators=(",", ":")).encode())
