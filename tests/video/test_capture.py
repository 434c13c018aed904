"""The decoders: file names, open failures, GStreamer pipelines and native logging."""

import os
import shutil
import socket
import subprocess
import sys

import cv2
import numpy as np
import pytest

from edgeheads import InputError, UnavailableError
from edgeheads.video import av_input
from tests.support.scenes import BACKGROUND, FakeDetector, render_crossing, write_video
from tests.support.servers import PASSWORD, find_free_port


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "crossing.mp4", render_crossing())


@pytest.mark.parametrize(
    "name", ["入口 камера.MP4", "9.00\u202fAM.mov", "a ! b.mp4", "50%d.mp4", "rtsp:x.mp4", "me@home.mp4", "-1"]
)
def test_special_characters_in_file_name_are_not_interpreted(clip, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(clip, name)
    assert len(list(FakeDetector().stream(name, temporal=False))) == 40


def test_non_utf8_file_name_opens(clip, tmp_path):
    path = shutil.copy(clip, tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    assert len(list(FakeDetector().stream(path, temporal=False))) == 40


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing.mp4", None, "no such file"),
        ("empty.mp4", b"", "empty"),
        ("noise.mp4", bytes(range(256)) * 9, "not a video"),
        ("gt.txt", b"1,2,3,4,5\n" * 2000, "not a video"),
        ("photo.JPG", cv2.imencode(".jpg", BACKGROUND)[1].tobytes(), "still image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_names_invalid_file_and_cause(tmp_path, capfd, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        FakeDetector().stream(tmp_path / name)
    assert capfd.readouterr() == ("", "")


def test_closed_port_raises():
    with pytest.raises(InputError, match="cannot connect: Connection refused"):
        FakeDetector().stream(f"rtsp://127.0.0.1:{find_free_port()}/cam")


def test_unresponsive_server_raises(monkeypatch):
    monkeypatch.setattr(av_input, "OPEN_TIMEOUT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(InputError, match="delivered no video"):
        FakeDetector().stream(f"rtsp://127.0.0.1:{server.getsockname()[1]}/cam")


def test_pipeline_runs_or_reports_missing_gstreamer():
    pipeline = "videotestsrc num-buffers=12 ! video/x-raw,width=64,height=48,framerate=10/1"
    if cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        assert [frame.time for frame in FakeDetector().stream(pipeline)] == pytest.approx(np.arange(12) / 10)
    else:
        with pytest.raises(UnavailableError, match="without GStreamer"):
            FakeDetector().stream(pipeline)


def test_pipeline_is_not_reconfigured_and_is_timed_by_frame_rate(clip, monkeypatch):
    file_capture = cv2.VideoCapture(str(clip))

    class FakeGStreamerCapture:
        """Like OpenCV's GStreamer backend, it stops when a property is set, and its position is ahead of the frame."""

        def __init__(self, *_):
            self.read, self.isOpened, self.release = file_capture.read, file_capture.isOpened, file_capture.release

        def set(self, *_):
            file_capture.release()

        def get(self, property_id):
            return file_capture.get(property_id) * (1.3 if property_id == cv2.CAP_PROP_POS_MSEC else 1)

    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _: True)
    monkeypatch.setattr(cv2, "VideoCapture", FakeGStreamerCapture)
    stream = FakeDetector().stream("filesrc location=crossing.mp4 ! decodebin", temporal=False)
    assert [frame.time for frame in stream] == pytest.approx(np.arange(40) / 20)


@pytest.mark.parametrize(
    ("modes", "capture_size", "expected_size"),
    [
        ([(640, 480), (1280, 720), (1920, 1080)], None, (1280, 720)),
        ([(640, 480), (1280, 720), (1600, 1200)], None, (1600, 1200)),
        ([(640, 480), (1280, 720), (1920, 1080)], (640, 480), (640, 480)),
    ],
)
def test_usb_camera_keeps_sensor_aspect_ratio_unless_size_is_given(monkeypatch, modes, capture_size, expected_size):
    class FakeV4L2Capture:
        """Like V4L2, it selects the mode that is nearest to the requested size."""

        def __init__(self, *_):
            self.properties = {cv2.CAP_PROP_FRAME_WIDTH: 640, cv2.CAP_PROP_FRAME_HEIGHT: 480}
            self.set, self.isOpened, self.release = self.properties.__setitem__, lambda: True, lambda: None

        def select_mode(self):
            size = self.properties[cv2.CAP_PROP_FRAME_WIDTH], self.properties[cv2.CAP_PROP_FRAME_HEIGHT]
            return min(modes, key=lambda mode: np.abs(np.subtract(mode, size)).sum())

        def get(self, property_id):
            sides = zip((cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT), self.select_mode(), strict=True)
            return dict(sides).get(property_id, 0)

        def read(self):
            return True, cv2.resize(BACKGROUND, self.select_mode())

    monkeypatch.setattr(cv2, "VideoCapture", FakeV4L2Capture)
    with FakeDetector().stream(0, temporal=False, capture_size=capture_size) as stream:
        assert next(iter(stream)).image.shape[1::-1] == expected_size


@pytest.mark.parametrize("opencv_state", ["unused", "initialized", "debug logging"])
def test_native_logs_never_contain_password(tmp_path, clip, opencv_state):
    """FFmpeg's error for this URL quotes it in full. The log settings are read once, so each case needs a process."""
    url = f"tcp://127.0.0.1:{find_free_port()}/?password={PASSWORD}"
    script = f"""
import sys, cv2
from tests.support.scenes import FakeDetector
if {opencv_state == "initialized"}:
    cv2.VideoCapture({str(clip)!r})
FakeDetector().stream(sys.argv[1], temporal=False)
"""
    (tmp_path / "script.py").write_text(script)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENCV")}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    if opencv_state == "debug logging":
        environment |= {"OPENCV_FFMPEG_DEBUG": "1", "OPENCV_FFMPEG_LOGLEVEL": "56", "OPENCV_LOG_LEVEL": "DEBUG"}
    result = subprocess.run([sys.executable, tmp_path / "script.py", url], env=environment, capture_output=True)
    assert b"password=***: cannot connect" in result.stderr
    assert PASSWORD.encode() not in result.stdout + result.stderr
