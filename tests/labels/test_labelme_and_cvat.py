"""The shapes and layouts of labelme and CVAT."""

import json

import pytest

from edgeheads import InputError
from edgeheads.labels import load_labels
from tests.labels.datasets import HEADS, IMAGE, assert_heads

RECTANGLES = [
    {"label": "head", "shape_type": "rectangle", "points": [[right, top], [left, bottom]], "flags": {}}
    for left, top, right, bottom in HEADS
]
CVAT_BOXES = "".join('<box label="head" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(*box) for box in HEADS)


def format_labelme(shapes=RECTANGLES, image_path="a.jpg"):
    return json.dumps(
        {"version": "5.5.0", "shapes": shapes, "imagePath": image_path, "imageWidth": 200, "imageHeight": 100}
    )


def format_cvat(shapes=CVAT_BOXES, subsets=("default",)):
    images = (
        f'<image id="0" name="a.jpg" subset="{name}" width="200" height="100">{shapes}</image>' for name in subsets
    )
    return f'<?xml version="1.0"?>\n<annotations><version>1.1</version>{"".join(images)}</annotations>'


@pytest.mark.parametrize(
    ("files", "label_format"),
    [
        ({"a.jpg": IMAGE, "a.json": format_labelme(), "settings.json": "{}"}, "labelme"),
        ({"test_1.jpg": IMAGE, "test_1.json": format_labelme()}, "labelme"),
        ({"images/a.jpg": IMAGE, "labels/a.json": format_labelme()}, "labelme"),
        ({"raw/a.jpg": IMAGE, "json/a.json": format_labelme(image_path="..\\raw\\a.jpg")}, "labelme"),
        ({"train/a.jpg": IMAGE, "train/a.json": format_labelme()}, "labelme"),
        ({"images/a.jpg": IMAGE, "annotations.xml": format_cvat()}, "cvat"),
        ({"images/default/a.jpg": IMAGE, "annotations.xml": format_cvat()}, "cvat"),
        ({"images/a.jpg": IMAGE, "annotations/task.xml": format_cvat()}, "cvat"),
    ],
)
def test_layouts_are_detected(create_dataset, files, label_format):
    root = create_dataset(files)
    assert_heads(load_labels(root, "train"))
    assert_heads(load_labels(root, format=label_format))
    assert_heads(load_labels(root / list(files)[1]))


def test_damaged_labelme_file_is_skipped_and_reported(create_dataset):
    errors = []
    root = create_dataset({"a.jpg": IMAGE, "a.json": format_labelme(), "b.jpg": IMAGE, "b.json": ""})
    assert_heads(load_labels(root, on_skip=errors.append))
    assert len(errors) == 1 and "b.json: not valid JSON" in errors[0]


def test_labelme_shapes_become_bounding_boxes(create_dataset):
    shapes = [
        {"label": "head", "shape_type": "circle", "points": [[30, 40], [42, 56]]},
        {"label": "head", "shape_type": "polygon", "points": [[100, 10], [120, 20], [110, 40]]},
        {"label": "head", "shape_type": "line", "points": [[1, 1], [9, 9]]},
        {"label": "head", "shape_type": "rectangle", "points": [[1, 2], [4, 6]], "flags": {"ignore": True}},
    ]
    samples = load_labels(create_dataset({"a.jpg": IMAGE, "a.json": format_labelme(shapes)}))
    assert_heads(samples)
    assert samples[0].ignored.tolist() == [[1, 2, 4, 6]]


def test_cvat_shapes_become_bounding_boxes(create_dataset):
    shapes = """<tag label="indoor"/><polyline label="head" points="1,1;9,9"/>
        <ellipse label="head" cx="30" cy="40" rx="20" ry="20" rotation="45"/>
        <box label="head" xtl="95" ytl="15" xbr="125" ybr="35" rotation="90"/>
        <polygon label="head" points="60,10;80,20;70,40"/>
        <mask label="head" left="1" top="2" width="3" height="4"><attribute name="Ignore">true</attribute></mask>"""
    samples = load_labels(create_dataset({"a.jpg": IMAGE, "annotations.xml": format_cvat(shapes)}))
    assert_heads(samples, [*HEADS, [60, 10, 80, 40]])
    assert samples[0].ignored.tolist() == [[1, 2, 4, 6]]


def test_cvat_subsets_are_splits(create_dataset):
    images = {"images/Train/a.jpg": IMAGE, "images/Validation/a.jpg": IMAGE}
    root = create_dataset({**images, "annotations.xml": format_cvat(subsets=("Train", "Validation"))})
    assert [sample.path for sample in load_labels(root, "val")] == [root / "images/Validation/a.jpg"]
    assert len(load_labels(root)) == 2


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"x.xml": "<annotations><track/></annotations>"}, "export the task as 'CVAT for images'"),
        ({"x.xml": format_cvat().replace("xbr", "right")}, "x.xml, image 0: 'xbr' is missing"),
        ({"a.json": format_labelme([{"label": "head"}])}, "a.json, shape 1: 'points' is missing"),
    ],
)
def test_errors_state_location_and_cause(create_dataset, files, message):
    with pytest.raises(InputError, match=message):
        load_labels(create_dataset({"a.jpg": IMAGE, **files}))
