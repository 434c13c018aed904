"""Synthetic video with exact ground truth: bright squares on a dark background, and a fake detector for them."""

import subprocess
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from edgeheads import Detections
from edgeheads.pipeline.stream import Stream
from tests.support.servers import find_program

WIDTH, HEIGHT, HEAD_SIZE = 320, 240, 24
_GENERATOR = np.random.default_rng(0)
BACKGROUND = cv2.resize(_GENERATOR.integers(40, 110, (30, 40, 3), np.uint8), (WIDTH, HEIGHT))
HEAD_TEXTURE = cv2.resize(
    _GENERATOR.integers(190, 255, (8, 8, 3), np.uint8), (HEAD_SIZE, HEAD_SIZE), interpolation=cv2.INTER_NEAREST
)


def requires_programs(*programs):
    missing = [name for name in programs if not find_program(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)} on PATH")


def render_frame(*centers):
    image = BACKGROUND.copy()
    for x, y in centers:
        left, top = round(x) - HEAD_SIZE // 2, round(y) - HEAD_SIZE // 2
        image[top : top + HEAD_SIZE, left : left + HEAD_SIZE] = HEAD_TEXTURE
    return image


def render_crossing(frames=40, start=80, end=240):
    """Return frames in which one head crosses the center line rightward, and one is static at the bottom left."""
    return [render_frame((x, 80), (40, 190)) for x in np.linspace(start, end, frames)]


def render_round_trip():
    return render_crossing(20, 120, 200) + render_crossing(20, 200, 120)


class FakeDetector:
    """Implements the part of `Detector` that a stream uses, by thresholding and connected components."""

    conf = temporal_conf = 0.4
    adaptive_size = None

    def __init__(self):
        self.call_count = 0

    def __call__(self, image, conf=None):
        self.call_count += 1
        stats = cv2.connectedComponentsWithStats((image[..., 1] > 150).astype(np.uint8))[2][1:]
        stats = stats[stats[:, 4] > 50]
        return Detections(np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]), np.full(len(stats), 0.9))

    def prepare(self, height, width):
        pass

    def stream(self, source, **options):
        return Stream(self, source, **options)


def run_ffmpeg(*arguments, data=None):
    subprocess.run([find_program("ffmpeg"), "-v", "error", "-y", *map(str, arguments)], input=data or b"", check=True)


def encode_video(path, images, *options, fps=20, codec="libx264"):
    """Encode as an IP camera does: a keyframe every 10 frames, and no B-frames."""
    height, width = images[0].shape[:2]
    source = ["-f", "rawvideo", "-pix_fmt", "bgr24", "-s", f"{width}x{height}", "-r", fps, "-i", "-"]
    encoder_options = ["-c:v", codec, "-preset", "ultrafast", "-g", 10, "-bf", 0, "-pix_fmt", "yuv420p", "-threads", 1]
    encoder_options += ["-x265-params", "log-level=none:pools=none:open-gop=0"] if codec == "libx265" else []
    run_ffmpeg(*source, *encoder_options, *options, path, data=np.stack(images).tobytes())
    return path


def write_video(path, images, fps=20):
    """Encode with OpenCV, which does not need the ffmpeg program."""
    codec = cv2.VideoWriter.fourcc(*("MJPG" if path.suffix == ".avi" else "mp4v"))
    writer = cv2.VideoWriter(str(path), codec, fps, images[0].shape[1::-1])
    for image in images:
        writer.write(image)
    writer.release()
    return path


def read_video(path):
    """Return the frames of a video and its duration in seconds."""
    video, images = cv2.VideoCapture(str(path)), []
    while (image := video.read()[1]) is not None:
        images.append(image)
    return images, len(images) / video.get(cv2.CAP_PROP_FPS)


@contextmanager
def serve_http(handler):
    """Run an HTTP server on loopback, and yield its "host:port"."""
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        run_in_background(server.serve_forever, server.shutdown),
    ):
        server.handle_error = lambda *_: None  # clients disconnect during a response
        yield f"127.0.0.1:{server.server_port}"


@contextmanager
def run_in_background(target, stop):
    """Run `target` in a thread until the block exits, then call `stop`. An exception of `target` is re-raised."""
    errors = []

    def run_target():
        try:
            target()
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run_target, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop()
        thread.join(90)
        if errors:
            raise errors[0]
    assert not thread.is_alive()
