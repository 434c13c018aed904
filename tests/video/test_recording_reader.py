"""Reading of video files, directories of frames and image sequences."""

import subprocess
from base64 import b64encode
from functools import partial
from http.server import SimpleHTTPRequestHandler
from itertools import product

import cv2
import numpy as np
import pytest

from edgeheads import InputError
from tests.support.scenes import (
    BACKGROUND,
    FakeDetector,
    encode_video,
    render_crossing,
    requires_programs,
    run_ffmpeg,
    serve_http,
)
from tests.video.helpers import count_crossings

requires_ffmpeg = requires_programs("ffmpeg")


def test_buffer_reused_by_generator_is_copied():
    def generate_images(buffer):
        for level in range(10):
            buffer[:] = level
            yield buffer

    frames = list(FakeDetector().stream(generate_images(BACKGROUND.copy()), fps=10, temporal=False))
    assert [frame.image.max() for frame in frames] == list(range(10))


@pytest.fixture
def frame_directory(tmp_path):
    for number, image in enumerate(render_crossing(), 1):
        cv2.imwrite(str(tmp_path / f"f{number}.{'PNG' if number % 2 else 'png'}"), image)
    (tmp_path / "._f1.png").write_bytes(b"AppleDouble metadata")
    return tmp_path


def test_directory_requires_fps(frame_directory):
    with pytest.raises(InputError, match="fps is required"):
        FakeDetector().stream(frame_directory)


def test_directory_is_read_in_natural_order(frame_directory):
    frames = list(FakeDetector().stream(frame_directory, fps=10))
    assert np.array_equal([frame.image for frame in frames], render_crossing()) and frames[-1].time == 3.9


def test_corrupt_image_is_skipped_and_reported_at_end(frame_directory):
    (frame_directory / "f4.png").write_bytes(b"corrupt")
    indices = []
    with pytest.raises(InputError, match=r"f4\.png.*1 unreadable frame"):
        indices.extend(frame.index for frame in FakeDetector().stream(frame_directory, fps=10))
    assert indices == [index for index in range(40) if index != 3]


@requires_ffmpeg
def test_rotation_metadata_is_applied(tmp_path):
    rotated_path = encode_video(tmp_path / "rotated.mp4", [np.rot90(image, -1) for image in render_crossing()])
    try:
        run_ffmpeg("-display_rotation", 90, "-i", rotated_path, "-c", "copy", tmp_path / "phone.mov")
    except subprocess.CalledProcessError:  # FFmpeg before version 6
        run_ffmpeg("-i", rotated_path, "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "phone.mov")
    frames = list(FakeDetector().stream(tmp_path / "phone.mov"))
    assert np.abs(frames[0].image.astype(int) - render_crossing()[0]).mean() < 4
    assert count_crossings(frames) == (1, 0)


@requires_ffmpeg
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_variable_frame_rate_timestamps_are_preserved(tmp_path, suffix):
    options = ["-vf", "select='lt(n,20)+not(mod(n,4))'", "-vsync", "vfr"]
    path = encode_video(tmp_path / f"video{suffix}", render_crossing(), *options)
    times = [frame.time for frame in FakeDetector().stream(path)]
    assert times == pytest.approx(np.array([*range(20), *range(20, 40, 4)]) / 20, abs=0.002)


@requires_ffmpeg
@pytest.mark.parametrize(
    ("name", "options", "codec"),
    [
        ("h265.mp4", [], "libx265"),
        ("ten-bit.mkv", ["-pix_fmt", "yuv420p10le"], "libx265"),
        ("transport.ts", [], "libx264"),
        ("raw.h264", [], "libx264"),
        ("b-frames.avi", ["-bf", 2], "libx264"),
        ("fragmented.mp4", ["-movflags", "frag_keyframe+empty_moov"], "libx264"),
        ("unfinalized.mkv", ["-live", 1], "libx264"),
    ],
)
def test_common_codecs_and_containers_are_decoded(tmp_path, name, options, codec):
    frames = list(FakeDetector().stream(encode_video(tmp_path / name, render_crossing(), *options, codec=codec)))
    assert len(frames) == 40 and count_crossings(frames) == (1, 0)
    assert (np.diff([frame.time for frame in frames]) > 0).all() and 1.5 < frames[-1].time < 2.1


@requires_ffmpeg
def test_trimming_longer_audio_and_trailing_data_are_not_errors(tmp_path):
    original = encode_video(tmp_path / "original.mp4", render_crossing(), "-g", 100)
    run_ffmpeg("-ss", 1, "-i", original, "-c", "copy", tmp_path / "trimmed.mp4")
    run_ffmpeg("-i", original, "-f", "lavfi", "-i", "sine=d=6", "-c:v", "copy", "-c:a", "flac", tmp_path / "audio.mkv")
    (tmp_path / "trailer.mp4").write_bytes(original.read_bytes() + b"SEFH followed by vendor metadata")
    names = ("trimmed.mp4", "audio.mkv", "trailer.mp4")
    assert [len(list(FakeDetector().stream(tmp_path / name, temporal=False))) for name in names] == [20, 40, 40]


@requires_ffmpeg
@pytest.mark.parametrize(
    ("suffix", "corruption"),
    [*product([".mp4", ".mkv", ".avi"], ["truncated", "zeroed tail"]), (".mp4", "zeroed middle")],
)
def test_corrupt_file_yields_readable_frames_then_raises(tmp_path, capfd, suffix, corruption):
    options = ["-movflags", "faststart"] if suffix == ".mp4" else []
    path = encode_video(tmp_path / f"video{suffix}", render_crossing(), *options)
    data = path.read_bytes()
    half, fifth = len(data) // 2, len(data) // 5
    tails = {"truncated": b"", "zeroed tail": bytes(half), "zeroed middle": bytes(fifth) + data[half + fifth :]}
    path.write_bytes(data[:half] + tails[corruption])
    frames = []
    with pytest.raises(InputError, match=rf"video\{suffix}: .*damaged"):
        frames.extend(FakeDetector().stream(path, temporal=False))
    assert 5 < len(frames) < 40
    assert capfd.readouterr() == ("", "")


@requires_ffmpeg
@pytest.mark.parametrize("name", ["video.mkv", "no-frame-count.ts", "playlist.m3u8"])
def test_static_file_over_http_is_recording(tmp_path, name):
    class BasicAuthHandler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == f"Basic {b64encode(b'admin:a#b').decode()}":
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="videos"')
            self.end_headers()

    encode_video(tmp_path / name, render_crossing())
    with serve_http(partial(BasicAuthHandler, directory=tmp_path)) as address:
        stream = FakeDetector().stream(f"http://admin:a#b@{address}/{name}", temporal=False)
        assert not stream.live and len(list(stream)) == 40
        with pytest.raises(InputError, match="check the path"):
            FakeDetector().stream(f"http://{address}/{name}")
