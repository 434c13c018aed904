"""`VideoWriter`."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from edgeheads import InputError
from edgeheads.video import VideoWriter
from edgeheads.video.writer import MAX_FILL_FRAMES
from tests.support.scenes import BACKGROUND, FakeDetector, read_video, render_crossing, write_video


def create_gray_image(level):
    return np.full((48, 64, 3), level, np.uint8)


@pytest.mark.parametrize("suffix", [".mp4", ".MKV", ".avi", ".mov"])
@pytest.mark.parametrize("input_fps", [7, 25, 60])
def test_duration_follows_frame_times_at_any_input_rate(tmp_path, capfd, suffix, input_fps):
    with VideoWriter(tmp_path / f"видео 1{suffix}", 25) as writer:
        for index in range(2 * input_fps + 1):
            writer.write(create_gray_image(50 + 80 * index / input_fps), 100 + index / input_fps)
    images, duration = read_video(writer.path)
    assert duration == pytest.approx(2.04)
    assert images[25].mean() == pytest.approx(130, abs=6)
    assert capfd.readouterr() == ("", "")


def test_outage_shows_no_signal_and_fill_frames_are_bounded(tmp_path):
    with VideoWriter(tmp_path / "video.mp4", 10) as writer:
        writer.write(create_gray_image(200), 0)
        writer.write(create_gray_image(200), 3, gap=3)
        writer.write(create_gray_image(200), 1e9)
    images, _ = read_video(writer.path)
    assert [image.mean() > 150 for image in images[:32]] == [True] + [False] * 29 + [True] * 2
    assert len(images) == 32 + MAX_FILL_FRAMES


def test_frames_are_resized_to_first_size_rounded_up_to_even(tmp_path):
    with VideoWriter(tmp_path / "video.mp4", 29.97) as writer:
        for index, size in enumerate([(321, 241), (640, 480), (64, 48)]):
            writer.write(cv2.resize(BACKGROUND, size), index / 29.97)
    assert [image.shape for image in read_video(writer.path)[0]] == [(242, 322, 3)] * 3


def test_low_disk_space_raises_and_leaves_readable_file(tmp_path, monkeypatch):
    free_bytes = iter([10**9] * 11)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free_bytes, 10**6)))
    with pytest.raises(OSError, match=r"nearly full.*video\.mp4"), VideoWriter(tmp_path / "video.mp4", 20) as writer:
        for index, image in enumerate(render_crossing()):
            writer.write(image, index / 20)
    assert len(read_video(writer.path)[0]) == 10


def test_input_file_at_output_path_is_backed_up(tmp_path):
    path = write_video(tmp_path / "video.mp4", render_crossing())
    original_bytes = path.read_bytes()
    with FakeDetector().stream(path, temporal=False) as stream, VideoWriter(path, stream.fps) as writer:
        for frame in stream:
            writer.write(frame.blur(), frame.time)
    assert (tmp_path / "video.old1.mp4").read_bytes() == original_bytes and len(read_video(path)[0]) == 40


@pytest.mark.parametrize("name", [b"caf\xe9.mp4", "9.00\u202fAM.mp4".encode(), b"50%d.mp4"])
def test_special_characters_in_file_name_are_not_interpreted(tmp_path, name):
    with VideoWriter(tmp_path / os.fsdecode(name), 20) as writer:
        writer.write(BACKGROUND, 0)
    assert os.listdir(bytes(tmp_path)) == [name]
    assert len(list(FakeDetector().stream(writer.path, temporal=False))) == 1


def test_errors_name_output_file(tmp_path):
    with pytest.raises(InputError, match=r"video\.gif"):
        VideoWriter(tmp_path / "video.gif", 20)
    (tmp_path / "full.mp4").symlink_to("/dev/full")
    for name in ("missing/video.mp4", "full.mp4"):
        with pytest.raises(OSError, match=name.partition("/")[0]), VideoWriter(tmp_path / name, 20) as writer:
            writer.write(BACKGROUND, 0)


def test_output_is_h264_with_frame_count_and_accurate_colors(tmp_path):
    image = np.full((720, 1280, 3), (30, 60, 220), np.uint8)
    with VideoWriter(tmp_path / "a:b.mp4", 30000 / 1001) as writer:
        for index in range(3):
            writer.write(image, index * 1001 / 30000)
    with av.open(f"file:{writer.path}") as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt, stream.frames) == ("h264", "yuv420p", 3)
        assert stream.average_rate * 1001 == 30000
        assert next(container.decode(stream)).to_ndarray(format="bgr24")[9, 9] == pytest.approx((30, 60, 220), abs=4)


INTERRUPTED_WRITER_SCRIPT = """
import os, resource, signal, sys
import numpy as np
from edgeheads.video.writer import VideoWriter
path, fault = sys.argv[1:]
generator = np.random.default_rng(0)
try:
    with VideoWriter(path, 10) as writer:
        for index in range(100):
            writer.write(generator.integers(0, 255, (48, 64, 3), np.uint8), index / 10)
            if index == 57 and fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if index == 57:
                resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(path) + 100,) * 2)
except OSError as error:
    print(error)
"""


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi"])
@pytest.mark.parametrize("fault", ["kill", "write failure"])
def test_interrupted_file_is_readable_up_to_last_second(tmp_path, suffix, fault):
    path = tmp_path / f"video{suffix}"
    command = [sys.executable, "-c", INTERRUPTED_WRITER_SCRIPT, path, fault]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == -9 if fault == "kill" else f"File too large: '{path}'" in result.stdout, result.stderr
    assert 47 <= len(read_video(path)[0]) <= 59
