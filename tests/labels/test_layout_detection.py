"""Detection of dataset layouts and label formats."""

import logging

import pytest

from edgeheads import InputError
from edgeheads.labels import MissingSplitError, load_labels
from tests.labels.datasets import IMAGE, YOLO_LABELS, assert_heads, format_coco, format_odgt, format_voc

UNSPLIT_LAYOUTS = {
    "coco next to images": {"a.jpg": IMAGE, "labels.json": format_coco(), "README.txt": "hello"},
    "coco in annotations": {"images/a.jpg": IMAGE, "annotations/instances_default.json": format_coco()},
    "coco from windows": {"images/A.JPG": IMAGE, "result.json": format_coco("C:\\Users\\me\\images\\a.jpg")},
    "coco of converted images": {"a.png": IMAGE, "labels.json": format_coco()},
    "coco with text ids": {"a.jpg": IMAGE, "x.json": format_coco().replace('"image_id": 7', '"image_id": "7"')},
    "coco in uppercase": {"a.jpg": IMAGE, "X.JSON": format_coco().upper()},
    "voc": {"JPEGImages/a.jpg": IMAGE, "Annotations/a.xml": format_voc(), "Annotations/._a.xml": b"\0\5"},
    "voc in a project": {"images/a.jpg": IMAGE, "annotations/a.xml": format_voc(), "training/notes.md": ""},
    "voc next to images": {"a.PNG": IMAGE, "a.XML": format_voc().upper()},
    "voc of size zero": {"a.jpg": IMAGE, "a.xml": format_voc(size=(0, 0))},
    "voc of a wrong size": {"a.jpg": IMAGE, "a.xml": format_voc(size=(400, 200))},
    "voc with another name": {"b.jpg": IMAGE, "a.xml": format_voc(filename="old/b.jpg")},
    "voc after a declaration": {"a.jpg": IMAGE, "a.xml": '<?xml version="1.0"?>\n' + format_voc()},
    "yolo": {"images/a.jpg": IMAGE, "labels/a.txt": YOLO_LABELS, "classes.txt": "head", "notes.json": "{}"},
    "yolo next to images": {"day 1/a.v2.JPEG": IMAGE, "day 1/a.v2.TXT": YOLO_LABELS, "training_runs/log.md": ""},
    "yolo in a subdirectory": {"a.jpg": IMAGE, "labels/a.txt": YOLO_LABELS},
    "yolo of test.jpg": {"test.jpg": IMAGE, "test.txt": YOLO_LABELS},
    "yolo with tabs": {"a.jpg": IMAGE, "a.txt": YOLO_LABELS.replace(" ", "\t")},
    "yolo with commas": {"a.jpg": IMAGE, "a.txt": YOLO_LABELS.replace(" ", ",")},
    "yolo with decimal commas": {"a.jpg": IMAGE, "a.txt": YOLO_LABELS.replace(".", ",")},
    "yolo with scores": {"a.jpg": IMAGE, "a.txt": YOLO_LABELS.replace("\n", " 0.9\n")},
    "yolo polygons": {"a.jpg": IMAGE, "a.txt": "0 .05 .2 .25 .3 .1 .6\n0 .5 .1 .6 .1 .6 .4 .5 .4"},
    "crowdhuman": {"Images/273,a.jpg": IMAGE, "heads.odgt": format_odgt("273,a")},
}


SPLIT_LAYOUTS = {
    "coco": {
        "images/a.jpg": IMAGE,
        "images/b.jpg": IMAGE,
        "train.json": format_coco("images/b.jpg", []),
        "val.json": format_coco(),
    },
    "coco 2017": {
        "train2017/a.jpg": IMAGE,
        "val2017/a.jpg": IMAGE,
        "annotations/instances_train2017.json": format_coco(boxes=[]),
        "annotations/instances_val2017.json": format_coco(),
    },
    "roboflow coco": {
        "train/a.jpg": IMAGE,
        "train/_annotations.coco.json": format_coco(boxes=[]),
        "valid/a.jpg": IMAGE,
        "valid/_annotations.coco.json": format_coco(),
    },
    "voc": {
        "JPEGImages/a 1.jpg": IMAGE,
        "JPEGImages/b.jpg": IMAGE,
        "Annotations/a 1.xml": format_voc(filename="b.jpg"),
        "Annotations/b.xml": format_voc([]),
        "ImageSets/Main/trainval.txt": "a 1\nb\n",
        "ImageSets/Main/train.txt": "b\n",
        "ImageSets/Main/val.txt": "a 1\n",
    },
    "voc, a directory for each camera": {
        "JPEGImages/one/a.jpg": IMAGE,
        "JPEGImages/two/a.jpg": IMAGE,
        "Annotations/one/a.xml": format_voc([]),
        "Annotations/two/a.xml": format_voc(),
        "ImageSets/Main/train.txt": "one/a\n",
        "ImageSets/Main/val.txt": "two/a\n",
    },
    "voc, a directory for each split, in an archive's directory": {
        "heads/images/train/a.jpg": IMAGE,
        "heads/images/val/a.jpg": IMAGE,
        "heads/annotations/train/a.xml": format_voc([]),
        "heads/annotations/val/a.xml": format_voc(),
        "__MACOSX/heads/._images": "",
    },
    "hollywoodheads": {
        "JPEGImages/mov_1.jpeg": IMAGE,
        "JPEGImages/mov_2.jpeg": IMAGE,
        "Annotations/mov_1.xml": format_voc(filename="mov_1.jpeg", extra="<object/>"),
        "Annotations/mov_2.xml": format_voc([]),
        "Splits/train.txt": "mov_2\n",
        "Splits/val.txt": "mov_1\n",
    },
    "roboflow yolo": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [head]\nroboflow: {}",
        "../valid/images/z.jpg": IMAGE,
        "train/images/a.jpg": IMAGE,
        "train/labels/a.txt": "",
        "valid/images/a.jpg": IMAGE,
        "valid/labels/a.txt": YOLO_LABELS,
    },
    "ultralytics, moved": {
        "heads.yaml": "Path: /content/heads\nTrain: images\\one\nVal: [images/two]\nnames:\n\t0: head\n",
        "images/one/a.jpg": IMAGE,
        "labels/one/a.txt": "",
        "images/two/a.jpg": IMAGE,
        "labels/two/a.txt": YOLO_LABELS,
    },
    "yolo with no yaml": {
        "images/train/a.jpg": IMAGE,
        "labels/train/a.txt": "",
        "images/val/a.jpg": IMAGE,
        "labels/val/a.txt": YOLO_LABELS,
    },
    "darknet": {
        "obj/a.jpg": IMAGE,
        "obj/a.txt": YOLO_LABELS,
        "obj/b.jpg": IMAGE,
        "obj/b.txt": "",
        "train.txt": "data/obj/b.jpg\n",
        "valid.txt": "data/obj/a.jpg\n",
    },
    "crowdhuman": {
        "CrowdHuman_val/Images/a.jpg": IMAGE,
        "CrowdHuman_train01/Images/b.jpg": IMAGE,
        "annotation_val.odgt": format_odgt(),
        "annotation_train.odgt": '{"ID": "b", "gtboxes": []}',
    },
}


def add_bom_and_crlf(files):
    def convert_text(text):
        return "\ufeff" + text.replace("\n", " \r\n\r\n") + "\r\n" if isinstance(text, str) else text

    return {name: convert_text(content) for name, content in files.items()}


@pytest.mark.parametrize("encode_files", [dict, add_bom_and_crlf])
@pytest.mark.parametrize("layout", UNSPLIT_LAYOUTS)
def test_layout_without_splits_loads_as_train(create_dataset, layout, encode_files, monkeypatch):
    root = create_dataset(encode_files(UNSPLIT_LAYOUTS[layout]))
    assert_heads(load_labels(root))
    with pytest.raises(MissingSplitError, match="no splits"):
        load_labels(root, "val")
    monkeypatch.chdir(root)
    assert_heads(load_labels(".", "train"))


@pytest.mark.parametrize("encode_files", [dict, add_bom_and_crlf])
@pytest.mark.parametrize("layout", SPLIT_LAYOUTS)
def test_layout_with_splits_loads_each_split(create_dataset, layout, encode_files):
    root = create_dataset(encode_files(SPLIT_LAYOUTS[layout]))
    assert_heads(load_labels(root, "val"))
    assert [sample.boxes.shape for sample in load_labels(root, "train")] == [(0, 4)]
    assert len(load_labels(root)) == 2
    with pytest.raises(MissingSplitError, match="it has train and val"):
        load_labels(root, "test")


@pytest.mark.parametrize(
    ("layout", "relative_path", "split"),
    [
        ("coco", "val.json", "val"),
        ("coco", "val.json", "train"),
        ("coco 2017", "annotations", "val"),
        ("voc", "ImageSets/Main/val.txt", None),
        ("voc", "Annotations/a 1.xml", None),
        ("roboflow yolo", "data.yaml", "val"),
        ("roboflow yolo", "valid", "val"),
        ("roboflow yolo", "valid/images", None),
        ("roboflow yolo", "valid/labels", None),
        ("roboflow yolo", "valid/labels/a.txt", None),
        ("yolo with no yaml", "labels/val", None),
    ],
)
def test_file_or_subdirectory_of_dataset_loads(create_dataset, layout, relative_path, split):
    assert_heads(load_labels(create_dataset(SPLIT_LAYOUTS[layout]) / relative_path, split))


def test_cvat_images_are_resolved_by_subset_name(create_dataset):
    assert_heads(
        load_labels(
            create_dataset({"annotations/instances_default.json": format_coco(), "images/default/a.jpg": IMAGE})
        )
    )


@pytest.mark.parametrize("first", ["", "one/"])
def test_voc_files_in_subdirectories_resolve_to_adjacent_images(create_dataset, first):
    root = create_dataset(
        {f"{first}a.jpg": IMAGE, f"{first}a.xml": format_voc([]), "two/a.jpg": IMAGE, "two/a.xml": format_voc()}
    )
    box_counts = [(sample.path, len(sample.boxes)) for sample in load_labels(root)]
    assert box_counts == [(root / f"{first}a.jpg", 0), (root / "two/a.jpg", 2)]


@pytest.mark.parametrize(
    ("format", "split_files"),
    [
        ("coco", {"val.json": format_coco()}),
        ("crowdhuman", {"val.odgt": format_odgt()}),
        ("voc", {"Annotations/a.xml": format_voc(), "ImageSets/Main/val.txt": "a"}),
        ("yolo", {"labels/a.txt": YOLO_LABELS, "val.txt": "images/a.jpg"}),
        ("yolo", {"labels/a.txt": YOLO_LABELS, "data.yaml": "val: images"}),
    ],
)
def test_format_selects_among_label_files_of_several_formats(create_dataset, format, split_files):
    files_without_heads = {
        "images/a.jpg": IMAGE,
        "val.json": format_coco(boxes=[]),
        "val.odgt": '{"ID": "a", "gtboxes": []}',
        "Annotations/a.xml": format_voc([]),
        "ImageSets/Main/val.txt": "a",
        "labels/a.txt": "",
    }
    assert_heads(load_labels(create_dataset(files_without_heads | split_files), "val", format=format))


@pytest.mark.parametrize(
    ("relative_path", "format", "message"),
    [
        (".", "voc", "contains no voc labels"),
        (".", "coco", "contains no coco labels"),
        ("a.txt", "coco", "not a coco label file: the suffix must be one of .json"),
        ("a.txt", "voc", "no Annotations directory"),
        (".", "kitti", "format must be one of coco, voc, yolo, crowdhuman, labelme, cvat, not 'kitti'"),
    ],
)
def test_absent_or_unknown_format_is_rejected(create_dataset, relative_path, format, message):
    root = create_dataset({"a.jpg": IMAGE, "a.txt": YOLO_LABELS})
    with pytest.raises(InputError, match=message):
        load_labels(root / relative_path, format=format)


def test_detected_layout_and_format_are_logged(create_dataset, caplog):
    caplog.set_level(logging.DEBUG, "edgeheads.labels")
    load_labels(create_dataset(SPLIT_LAYOUTS["roboflow coco"]), "val")
    assert "layout: split directories; reading COCO labels in" in caplog.text


def test_invalid_split_does_not_affect_requested_split(create_dataset):
    root = create_dataset(SPLIT_LAYOUTS["roboflow coco"] | {"test/a.jpg": IMAGE})
    assert_heads(load_labels(root, "val"))
    with pytest.raises(InputError, match="test: contains no COCO"):
        load_labels(root, "test")
