"""Detection of black and frozen video."""

from itertools import cycle, islice

import cv2
import numpy as np

from edgeheads.video.health import BLACK_REASON, FROZEN_REASON, HealthMonitor
from tests.support.scenes import BACKGROUND, encode_video, render_round_trip, requires_programs


def check_video(path, fps):
    capture, monitor, reasons = cv2.VideoCapture(str(path)), HealthMonitor(), []
    while (image := capture.read()[1]) is not None:
        is_keyframe = capture.get(cv2.CAP_PROP_FRAME_TYPE) == ord("I")
        reasons.append(monitor.check_frame(image, len(reasons) / fps, is_keyframe))
    return reasons


@requires_programs("ffmpeg")
def test_static_scene_with_sensor_noise_is_not_frozen(tmp_path):
    """The keyframes are 15 s apart, and the frames between two of them are bit-identical."""
    noise = np.random.default_rng(0).integers(0, 3, (3, *BACKGROUND.shape), np.uint8)
    images = [BACKGROUND + noise[index // 30] for index in range(90)]
    assert set(check_video(encode_video(tmp_path / "static.mp4", images, "-g", 30, "-qp", 20), fps=2)) == {None}


@requires_programs("ffmpeg")
def test_repeated_image_is_frozen(tmp_path):
    path = encode_video(tmp_path / "frozen.mp4", [BACKGROUND] * 90, "-g", 30, "-qp", 20)
    assert check_video(path, fps=2)[-1] == FROZEN_REASON


def test_looped_clip_is_not_frozen():
    monitor, images = HealthMonitor(), islice(cycle(render_round_trip()), 200)
    assert not any(monitor.check_frame(image, index, True) for index, image in enumerate(images))


def test_dim_scene_is_not_black():
    assert HealthMonitor().check_frame(BACKGROUND // 4, 0, True) is None


def test_clock_overlay_on_black_is_black():
    image = cv2.putText(np.zeros_like(BACKGROUND), "12:00:01", (5, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
    assert HealthMonitor().check_frame(image, 0, True) == BLACK_REASON


def test_dark_scene_is_valid_while_it_has_heads():
    results = iter([True, *[False] * 9])
    monitor = HealthMonitor(lambda image: next(results))
    reasons = [monitor.check_frame(BACKGROUND // 10, index / 10, False) for index in range(40)]
    assert reasons == [None] * 31 + [BLACK_REASON] * 9
