"""The file of added boxes."""

import pytest

from edgeheads import InputError
from edgeheads.anonymization import AddedBox, read_added_boxes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("template", ["[%s]", '{"version": 1, "boxes": [%s]}', "%s"])
def test_each_form_is_read(tmp_path, encoding, template):
    (tmp_path / "boxes.json").write_text(template % '{"box": [1, 2, 30, 40], "end": 2}', encoding)
    assert read_added_boxes(tmp_path / "boxes.json") == [AddedBox(box=(1, 2, 30, 40), end=2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "not valid JSON"),
        ('{"version": 2, "boxes": []}', "version"),
        ('[{"box": [0.1, 0.1, 0.5, 0.5]}]', "boxes.0: .* in pixels"),
        ('[{"box": [50, 50, 20, 20]}]', "left, top, right, bottom"),
        ('[{"box": [0, 0, 9, 9], "stop": 3}]', "boxes.0.stop"),
        ('[{"box": [0, 0, 9, 9], "start": 3, "end": 1}]', "must not precede"),
        ('[{"box": [0, 0, 9, 9], "end_box": [0, 0, 9, 9]}]', "needs an end"),
    ],
)
def test_error_names_cause(tmp_path, text, message):
    (tmp_path / "boxes.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_added_boxes(tmp_path / "boxes.json")
