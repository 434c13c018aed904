"""Fixtures of the label tests."""

import pytest
from PIL import Image

from tests.labels.datasets import IMAGE


@pytest.fixture
def create_dataset(tmp_path):
    """Return a function that writes files, given by relative path, and returns the dataset directory."""

    def write_files(files):
        root = tmp_path / "données [1] 数据"
        for name, content in files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is IMAGE:
                Image.new("RGB", (200, 100)).save(path)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return root

    return write_files
