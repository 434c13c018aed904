"""Clipping, scaling and rotation of boxes."""

import numpy as np
import pytest
from PIL import Image

from edgeheads.imaging import read_image
from edgeheads.labels import load_labels
from tests.labels.datasets import HEADS, IMAGE, assert_heads, format_coco, format_voc


def test_invalid_boxes_are_clipped_or_skipped_with_warning(create_dataset, caplog):
    invalid_boxes = [[190, -5, 230, 9], [5, 5, 5, 9], [9, 9, 5, 9], [300, 0, 320, 20], HEADS[0]]
    assert_heads(
        load_labels(create_dataset({"a.jpg": IMAGE, "a.xml": format_voc(HEADS + invalid_boxes)})),
        [*HEADS, [190, 0, 200, 9]],
    )
    for expected_text in ("no area: 2", "outside the image: 1", "as duplicates: 1", "a.jpg"):
        assert expected_text in caplog.text


@pytest.mark.parametrize("order", [[2, 3, 0, 1], [2, 1, 0, 3], [0, 3, 2, 1]])
@pytest.mark.parametrize(("name", "format_labels"), [("a.xml", format_voc), ("a.json", format_coco)])
def test_swapped_corners_are_reordered(create_dataset, caplog, order, name, format_labels):
    labels = format_labels(boxes=np.array(HEADS)[:, order].tolist())
    assert_heads(load_labels(create_dataset({"a.jpg": IMAGE, name: labels})))
    assert "corners reordered: 2" in caplog.text


def test_boxes_are_scaled_to_downscaled_images(create_dataset):
    assert_heads(
        load_labels(
            create_dataset(
                {"a.jpg": IMAGE, "a.json": format_coco(boxes=(np.array(HEADS) * 4).tolist(), size=(800, 400))}
            )
        )
    )


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("is_labeled_upright", [True, False])
def test_boxes_follow_exif_orientation(tmp_path, orientation, is_labeled_upright):
    stored_image, exif = Image.new("L", (100, 200)), Image.Exif()
    stored_image.paste(255, (8, 16, 32, 48))
    exif[274] = orientation
    stored_image.save(tmp_path / "a.jpg", exif=exif, quality=95)
    upright_box = list(Image.fromarray(read_image(tmp_path / "a.jpg")[..., 0] > 127).getbbox())
    labels = format_voc([upright_box]) if is_labeled_upright else format_voc([[8, 16, 32, 48]], size=(100, 200))
    (tmp_path / "a.xml").write_text(labels)
    assert_heads(load_labels(tmp_path), [upright_box])
