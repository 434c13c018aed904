"""Label files in each format, all of which describe the same two heads in a 200x100 image."""

import json

import numpy as np

HEADS = [[10, 20, 50, 60], [100, 10, 120, 40]]
YOLO_LABELS = "0 0.15 0.4 0.2 0.4\n0 0.55 0.25 0.1 0.3\n"
IMAGE = object()


def format_voc(boxes=HEADS, filename="a.jpg", size=(200, 100), names=None, extra=""):
    objects = "".join(
        f"<object><name>{name}</name><difficult>0</difficult><bndbox>\n<xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>\n"
        for name, (left, top, right, bottom) in zip(names or ["head"] * len(boxes), boxes, strict=True)
    )
    size_element = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n<filename>{filename}</filename>{size_element}\n{objects}{extra}</annotation>"


def format_coco(name="a.jpg", boxes=HEADS, size=(200, 100), extra=()):
    annotations = [
        {"image_id": 7, "category_id": 3, "bbox": [left, top, right - left, bottom - top]}
        for left, top, right, bottom in boxes
    ]
    image = {"id": 7, "file_name": name, "width": size[0], "height": size[1]}
    return json.dumps(
        {"images": [image], "annotations": [*annotations, *extra], "categories": [{"id": 3, "name": "head"}]}
    )


def format_odgt(name="a", extra=()):
    people = [
        {"tag": "person", "hbox": [left, top, right - left, bottom - top], "fbox": [0, 0, 9, 9]}
        for left, top, right, bottom in HEADS
    ]
    return json.dumps({"ID": name, "gtboxes": [*people, *extra]}) + "\n"


def assert_heads(samples, boxes=HEADS):
    (sample,) = samples
    assert (sample.width, sample.height) == (200, 100) and sample.path.is_file()
    assert sample.boxes.dtype == sample.ignored.dtype == np.float32 and sample.ignored.shape[1:] == (4,)
    np.testing.assert_allclose(sample.boxes, boxes, atol=1e-3)
