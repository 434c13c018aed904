"""With CI=true, conftest.py turns an unexpected skip into a failure."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SKIPPING_TESTS = """
import pytest

@pytest.mark.skipif(True, reason="needs a CUDA GPU")
def test_gpu(): ...

@pytest.mark.skipif(True, reason="needs strace")
def test_program(): ...

def test_module():
    pytest.importorskip("omitted_module")
"""


@pytest.mark.parametrize(
    ("ci", "options", "summary"),
    [
        ("", [], "4 skipped in"),
        ("true", [], "1 failed, 1 skipped, 2 errors in"),
        ("true", ["--allow-missing=omitted_module"], "3 skipped, 1 error in"),
    ],
)
def test_only_expected_skips_pass_in_ci(tmp_path, ci, options, summary):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_functions.py").write_text(SKIPPING_TESTS)
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('omitted_module')\n")
    command = [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors", *options]
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | {"CI": ci}, capture_output=True, text=True)
    assert result.stdout.splitlines()[-1].startswith(summary), result.stdout
