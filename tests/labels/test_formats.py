"""The parser of each label format."""

import pytest

from edgeheads import InputError
from edgeheads.labels import MissingSplitError, load_labels
from tests.labels.datasets import HEADS, IMAGE, YOLO_LABELS, assert_heads, format_coco, format_odgt, format_voc


@pytest.mark.parametrize(
    "labels",
    [
        {"a.json": format_coco(extra=[{"image_id": 7, "category_id": 3, "bbox": [1, 2, 3, 4], "iscrowd": 1}])},
        {"a.odgt": format_odgt(extra=[{"tag": "mask", "fbox": [1, 2, 3, 4], "hbox": [0, 0, 1, 1]}])},
        {"a.odgt": format_odgt(extra=[{"tag": "person", "hbox": [1, 2, 3, 4], "head_attr": {"ignore": 1}}])},
        {"a.xml": format_voc([[1, 2, 4, 6], *HEADS]).replace("<difficult>0", "<difficult>1", 1)},
    ],
)
def test_ignore_regions_are_separated_from_heads(create_dataset, labels):
    samples = load_labels(create_dataset({"a.jpg": IMAGE, **labels}))
    assert_heads(samples)
    assert samples[0].ignored.tolist() == [[1, 2, 4, 6]]


def test_unpaired_yolo_images_and_labels_are_reported(create_dataset, caplog):
    samples = load_labels(
        create_dataset(
            {"images/a.jpg": IMAGE, "images/b.jpg": IMAGE, "labels/a.txt": YOLO_LABELS, "labels/c.txt": YOLO_LABELS}
        )
    )
    assert [len(sample.boxes) for sample in samples] == [2, 0]
    assert "no label file, treated as background: 1" in caplog.text and "having no image: 1" in caplog.text


def test_unlisted_images_do_not_make_label_files_unpaired(create_dataset, caplog):
    images = {f"images/val/{name}.jpg": IMAGE for name in "ab"}
    root = create_dataset(
        {**images, **{f"labels/val/{name}.txt": YOLO_LABELS for name in "abc"}, "val.txt": "images/val/a.jpg"}
    )
    assert_heads(load_labels(root))
    assert "having no image: 1" in caplog.text and "c.txt" in caplog.text


def test_class_file_is_read_from_dataset_root(create_dataset):
    files = {
        "val/images/a.jpg": IMAGE,
        "val/labels/a.txt": YOLO_LABELS.replace("\n0", "\n1"),
        "classes.txt": "head\nbody",
    }
    assert_heads(load_labels(create_dataset(files)), HEADS[:1])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no COCO, Pascal VOC, YOLO, CrowdHuman, labelme or CVAT labels"),
        ({"a.txt": "\n0 30 40 40 40"}, "a.txt, line 2: 40 is not a fraction"),
        ({"a.txt": "0 .5 .5 .1"}, "a.txt, line 1: expected a class"),
        ({"a.txt": "0 .5 .5 nan .1"}, "line 1: 'nan' is not a number"),
        ({"a.txt": ".5 .5 .1 .1 0"}, "the class must be a non-negative integer"),
        ({"a.txt": YOLO_LABELS.encode("utf-16")}, "a.txt: not UTF-8"),
        ({"a.xml": format_voc([[1, 2, "x", 4]])}, "a.xml, object 1: 'x' is not a number"),
        ({"a.xml": format_voc().replace("xmax", "right")}, "a.xml, object 1: 'xmax' is missing"),
        ({"a.xml": format_voc(HEADS * 3, names=["cup", "cow", "car", "tv", "bed", "cup"])}, "none of its 5 classes"),
        ({"a.xml": ""}, "a.xml: not valid XML"),
        ({"a.xml": "<annotations/>"}, "not Pascal VOC"),
        ({"a.json": format_coco()[:-9]}, "a.json: not valid JSON: .*line 1"),
        ({"a.json": "[]"}, "not COCO labels"),
        ({"a.json": format_coco("b.jpg")}, "the image 'b.jpg' is missing"),
        ({"a.json": format_coco().replace("bbox", "box")}, "image 7: 'bbox' is missing"),
        ({"a.json": '{"images": [{"id": 1}, {"id": 1}], "annotations": []}'}, "several images have the id 1"),
        ({"a.json": format_coco(), "b.json": format_coco()}, "could be a.json or b.json"),
        ({"a.json": format_coco("a.bmp"), "a.png": IMAGE}, "could be a.jpg or a.png"),
        ({"a.odgt": format_odgt().replace("person", "persn")}, "line 1: a box's tag must be"),
        ({"a.odgt": "\n{"}, "a.odgt, line 2"),
        ({"data.yaml": "train: .\nnames: [a"}, "data.yaml, line 2: not valid YAML"),
        ({"data.yaml": "train: [., missing]"}, "train: 'missing' is missing"),
    ],
)
def test_errors_state_file_location_and_cause(create_dataset, files, message):
    with pytest.raises(InputError, match=message):
        load_labels(create_dataset({"a.jpg": IMAGE, **files}))


@pytest.mark.parametrize("extra_fields", ["0.91 1", "0.91 0", "0.91 2", "0.91 317", "0.91 17.0", "17 0.91", "1 1"])
def test_yolo_score_and_track_id_are_not_read_as_a_vertex(create_dataset, extra_fields):
    assert_heads(
        load_labels(create_dataset({"a.jpg": IMAGE, "a.txt": YOLO_LABELS.replace("\n", f" {extra_fields}\n")}))
    )


@pytest.mark.parametrize(
    ("labels", "boxes"),
    [
        ("0 .1 .2 .3 .2 .2 .6", [[20, 20, 60, 60]]),
        ("0 .1 .2 .3 .2 .2 1.0", [[20, 20, 60, 100]]),
        ("0 .1 .2 .3 .2 .2 1\n0 .5 .1 .6 .1 .6 .4 .5 .4", [[20, 20, 60, 100], HEADS[1]]),
    ],
)
def test_yolo_triangle_is_read_as_a_polygon(create_dataset, labels, boxes):
    assert_heads(load_labels(create_dataset({"a.jpg": IMAGE, "a.txt": labels})), boxes)


@pytest.mark.parametrize(
    ("database", "box", "expected"),
    [
        ("The VOC2007 Database", [1, 11, 10, 20], [0, 10, 10, 20]),
        ("The VOC2007 Database", [0, 11, 10, 20], [0, 11, 10, 20]),
        ("Unknown", [1, 11, 10, 20], [1, 11, 10, 20]),
    ],
)
def test_voc_corners_are_one_based_only_if_declared(create_dataset, database, box, expected):
    labels = format_voc([box], extra=f"<source><database>{database}</database></source>")
    assert_heads(load_labels(create_dataset({"a.jpg": IMAGE, "a.xml": labels})), [expected])


@pytest.mark.parametrize(
    ("declared_path", "image_path"),
    [
        ("/data/local-files/?d=shots/front%20door.jpg", "images/front door.jpg"),
        ("/data/local-files/?d=shots%5Cfront+door.jpg", "shots/front door.jpg"),
        ("https://example.org/%E5%85%A5%E5%8F%A3.jpg?signature=a/b", "入口.jpg"),
        ("day%202/other.jpg", "day 2/other.jpg"),
        ("a%20b.jpg", "a%20b.jpg"),
    ],
)
def test_percent_encoded_image_names_are_resolved(create_dataset, declared_path, image_path):
    root = create_dataset(
        {image_path: IMAGE, "other.jpg": IMAGE, "a b.jpg": IMAGE, "x.json": format_coco(declared_path)}
    )
    assert [sample.path for sample in load_labels(root)] == [root / image_path]


def test_misspelled_yaml_key_is_ignored_with_suggestion(create_dataset, caplog):
    root = create_dataset({"a.jpg": IMAGE, "a.txt": YOLO_LABELS, "data.yaml": "train: .\nvall: .\nlicense: MIT"})
    assert_heads(load_labels(root, "train"))
    (warning,) = caplog.messages
    assert "unknown key 'vall': did you mean 'val'" in warning
    with pytest.raises(MissingSplitError, match="it has train"):
        load_labels(root, "val")
