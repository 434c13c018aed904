"""The YOLO and COCO writers."""

import json
import shutil

import numpy as np
import pytest

from edgeheads import Detections, InputError
from edgeheads.labels import Sample, load_labels
from edgeheads.labels.writers import write_coco, write_coco_results, write_yolo
from tests.labels.datasets import HEADS, IMAGE, format_coco, format_voc


def test_written_labels_round_trip_and_are_never_overwritten(create_dataset, tmp_path):
    root = create_dataset({"a.jpg": IMAGE, "a.png": IMAGE, "b/a.jpg": IMAGE, "classes.jpg": IMAGE})
    paths = sorted(root.rglob("*.*"))
    boxes = [np.float32(HEADS)[:count] + 0.25 for count in (2, 1, 0, 2)]
    samples = [
        Sample(path, 200, 100, heads, np.float32([[1, 2, 3, 4]])) for path, heads in zip(paths, boxes, strict=True)
    ]
    for write, output_path in ((write_coco, tmp_path / "out/labels.json"), (write_yolo, tmp_path / "out/yolo")):
        write(output_path, samples)
        with pytest.raises(InputError, match="never overwritten"):
            write(output_path, samples[:1])
    for written, reloaded in zip(samples, load_labels(tmp_path / "out/labels.json"), strict=True):
        assert reloaded.path.samefile(written.path)
        assert (reloaded.boxes.tolist(), reloaded.ignored.tolist()) == (written.boxes.tolist(), [[1, 2, 3, 4]])
    shutil.rmtree(root)
    loaded = {sample.path.name: sample.boxes for sample in load_labels(tmp_path / "out/yolo")}
    for name, heads in zip(["a.jpg", "a-2.png", "a-3.jpg", "classes-2.jpg"], boxes, strict=True):
        np.testing.assert_allclose(loaded[name], heads, atol=1e-3)


def test_failed_yolo_write_leaves_no_partial_dataset(create_dataset, tmp_path):
    root, boxes = create_dataset({".b.jpg": IMAGE}), np.float32(HEADS)
    shutil.copy(root / ".b.jpg", root / "upload")
    samples = [Sample(root / name, 200, 100, boxes, boxes[:0]) for name in ("upload", ".b.jpg", "missing.jpg")]
    with pytest.raises(OSError, match="yolo"):
        write_yolo(tmp_path / "yolo", samples)
    write_yolo(tmp_path / "yolo", samples[:2])
    assert [len(sample.boxes) for sample in load_labels(tmp_path / "yolo")] == [2, 2]


def test_results_use_ids_of_coco_file(create_dataset, tmp_path):
    samples = load_labels(create_dataset({"a.jpg": IMAGE, "a.json": format_coco()}))
    write_coco_results(tmp_path / "results.json", samples, [Detections(HEADS[:1], [0.5])])
    results = json.loads((tmp_path / "results.json").read_text())
    assert results == [{"image_id": 7, "category_id": 3, "bbox": [10, 20, 40, 40], "score": 0.5}]


@pytest.mark.parametrize("write_labels", [write_coco, write_yolo])
def test_progress_is_reported_for_each_image(create_dataset, tmp_path, write_labels):
    samples, updates = load_labels(create_dataset({"a.jpg": IMAGE, "a.xml": format_voc()})), []
    write_labels(tmp_path / "out", samples * 2, on_progress=lambda _, *amounts: updates.append(amounts))
    assert updates == [(0, 2), (1, 2), (2, 2)]
