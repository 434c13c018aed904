"""Selection of the head classes."""

import json

import pytest

from edgeheads import InputError
from edgeheads.labels import load_labels
from tests.labels.datasets import HEADS, IMAGE, YOLO_LABELS, assert_heads, format_coco, format_voc


@pytest.mark.parametrize(
    ("names", "classes", "head_count"),
    [
        (["head", "headdddaadd"], None, 2),
        (["Head", "haed"], None, 2),
        (["head", "helmet"], None, 2),
        (["person", "Person"], None, 2),
        (["head", "ｈｅａｄ"], None, 2),
        (["t\u00eate", "te\u0302te"], None, 2),
        (["helmet", "no-helmet"], None, 2),
        (["head", "headphones"], None, 1),
        (["head", "person"], ["head", "helmet"], 1),
        (["head", "person"], None, 1),
        (["head", "hand"], None, 1),
        (["head", "person"], ["head", "Person"], 2),
        (["a", "b"], ["a"], 1),
    ],
)
def test_head_classes_are_selected_by_name(create_dataset, caplog, names, classes, head_count):
    files = {
        "val/a.jpg": IMAGE,
        "val/a.txt": YOLO_LABELS.replace("\n0", "\n1"),
        "data.yaml": f"val: val\nnames: {names}",
    }
    for path in (create_dataset(files), create_dataset(files) / "val"):
        assert_heads(load_labels(path, classes=classes), HEADS[:head_count])
    assert (f"of the class {names[1]!r}: 1" in caplog.text) == (head_count == 1)


@pytest.mark.parametrize("names", [["person", "car"], ["0", "1"], ["голова", "person"], ["person"] * 19 + ["helmet"]])
def test_ambiguous_classes_are_rejected(create_dataset, names):
    root = create_dataset({"a.jpg": IMAGE, "a.xml": format_voc(HEADS * (len(names) // 2), names=names)})
    with pytest.raises(InputError, match=f"none of its 2 classes .*{names[-1]}.* --class"):
        load_labels(root)
    assert_heads(load_labels(root, classes=names[-1:]), HEADS[1:])


def test_rare_class_name_is_treated_as_typo(create_dataset):
    assert_heads(
        load_labels(create_dataset({"a.jpg": IMAGE, "a.xml": format_voc(HEADS * 5, names=["person"] * 9 + ["w"])})),
        HEADS,
    )


def test_requested_classes_accept_empty_dataset_and_reject_typo(create_dataset):
    root = create_dataset(
        {"a.jpg": IMAGE, "a.xml": format_voc(names=["hat", "person"]), "b.jpg": IMAGE, "b.xml": format_voc([])}
    )
    assert len(load_labels(root / "b.xml", classes=["hat"])) == 1
    for classes in (["head"], ["hat", "persn"]):
        with pytest.raises(InputError, match=f"no box has the class '{classes[-1]}'"):
            load_labels(root, classes=classes)


def test_coco_ids_refer_to_requested_class(create_dataset):
    labels = json.loads(format_coco())
    labels["categories"].append({"id": 9, "name": "face"})
    labels["annotations"][-1]["category_id"] = 9
    root = create_dataset({"a.jpg": IMAGE, "a.json": json.dumps(labels)})
    assert load_labels(root, classes=["face"])[0].coco_ids == (7, 9)
