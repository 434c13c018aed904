"""The callbacks and warnings of `load_labels`."""

from edgeheads.labels import load_labels
from tests.labels.datasets import IMAGE, assert_heads, format_voc


def test_invalid_files_are_reported_and_skipped(create_dataset, caplog):
    files = {
        "a.jpg": IMAGE,
        "a.xml": format_voc(),
        "0.xml": format_voc([]),
        "c.jpg": b"",
        "c.xml": format_voc(),
        "d.jpg": IMAGE,
        "d.xml": "<a",
    }
    messages = []
    assert_heads(load_labels(create_dataset(files), on_skip=messages.append))
    assert len(messages) == 3 and "images skipped: 3 of 4" in caplog.text
    for expected_text in (
        "0.xml: the image",
        "c.jpg: the file is empty",
        "d.xml: not valid XML: unclosed token: line 1",
    ):
        assert expected_text in caplog.text


def test_progress_includes_skipped_images(create_dataset):
    root, updates = create_dataset({"a.jpg": IMAGE, "a.xml": format_voc(), "b.xml": "<a"}), []
    load_labels(root, on_progress=lambda *update: updates.append(update))
    assert updates == [("Reading labels", completed, 2) for completed in range(3)]
