"""The CLI as a process: SIGINT, warnings, and standard output that is closed, full or not UTF-8."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image

from edgeheads.samples import PORTRAIT

COMMAND = [sys.executable, "-m", "edgeheads"]
DETECT = [*COMMAND, "detect", "--backend", "cpu"]


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    shutil.copy(PORTRAIT, "фото.jpg")


def run_into_closed_pipe(*command):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with open(write_descriptor) as pipe:
        return subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("command", [[*DETECT, "."], [*COMMAND, "--version"]])
def test_closed_pipe_exits_without_message(command):
    result = run_into_closed_pipe(*command)
    assert (result.returncode, result.stderr) == (1, "")


def test_closed_pipe_does_not_prevent_file_output():
    result = run_into_closed_pipe(*DETECT, ".", "--save", "out", "--coco", "labels.json")
    assert result.returncode == 0 and result.stderr.count("\n") == 1
    assert Path("out/фото.heads.jpg").exists() and Path("labels.json").exists()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_full_disk_error_is_one_line():
    with open("/dev/full", "w") as full_device:
        result = subprocess.run([*DETECT, "."], stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (1, "error: cannot write the output: the disk is full\n")


def test_name_outside_output_encoding_is_escaped(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    assert b"\\u0444" in subprocess.run([*DETECT, "."], capture_output=True, check=True).stdout


@pytest.mark.parametrize("signal_count", [1, 2])
def test_sigint_exits_without_message_and_leaves_complete_images(signal_count):
    for index in range(200):
        os.link("фото.jpg", f"{index}.jpg")
    command = [*DETECT, ".", "--save", "out", "--threads", "2", "--size", "1920"]
    # A background job ignores SIGINT, and the child would inherit that.
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        for _ in ("header", "first result"):
            process.stdout.readline()
        for _ in range(signal_count):
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.01)
        assert process.stderr.read() == b"" and process.wait() in (130, -signal.SIGINT)
    outputs = {path.read_bytes() for path in Path("out").glob("*.jpg")}
    assert len(outputs) == 1 and outputs.pop().endswith(b"\xff\xd9")


def test_pillow_warnings_are_not_printed():
    Image.new("RGB", (64, 64)).save("corrupt-exif.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff")
    # The portrait exceeds the lowered limit by less than a factor of 2, for which Pillow only warns.
    script = "import PIL.Image, edgeheads.__main__ as entry; PIL.Image.MAX_IMAGE_PIXELS = 200_000; entry.run()"
    command = [sys.executable, "-c", script, "detect", ".", "--backend", "cpu"]
    (summary,) = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert summary.endswith("in 2 images")
