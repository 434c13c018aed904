"""The overwrite policy and numbered names."""

import pytest

from edgeheads import InputError
from edgeheads.utils.filesystem import back_up_file, check_output_path


def test_existing_file_is_accepted_only_as_own_output(tmp_path):
    path = tmp_path / "output"
    check_output_path(path, is_directory=False)
    path.write_text("content")
    check_output_path(path, is_directory=False, is_own_output=lambda _: True)
    with pytest.raises(InputError, match="not the output of an earlier run"):
        check_output_path(path, is_directory=False, is_own_output=lambda _: False)
    with pytest.raises(InputError, match="never overwritten"):
        check_output_path(path, is_directory=False)


def test_existing_directory_is_accepted_only_if_empty(tmp_path):
    check_output_path(tmp_path, is_directory=True)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="already exists"):
        check_output_path(tmp_path, is_directory=True)


def test_backups_take_first_unused_number(tmp_path):
    for content in ("first", "second"):
        (tmp_path / "out.csv").write_text(content)
        back_up_file(tmp_path / "out.csv")
    backups = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert backups == {"out.old1.csv": "first", "out.old2.csv": "second"}
