"""Stream selection, timing and geometry of video files."""

from datetime import datetime, timedelta, timezone

import cv2
import numpy as np
import pytest

from edgeheads import InputError
from edgeheads.video.timeline import Timeline
from tests.support.scenes import (
    BACKGROUND,
    FakeDetector,
    encode_video,
    render_crossing,
    requires_programs,
    run_ffmpeg,
)

pytestmark = requires_programs("ffmpeg")


def read_frames(source, **options):
    return list(FakeDetector().stream(source, temporal=False, **options))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return encode_video(tmp_path_factory.mktemp("clip") / "crossing.mp4", render_crossing(), fps=10)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("program.mpg", ["-c", "copy", "-bsf:v", "h264_mp4toannexb", "-f", "vob"]),
        ("b-frames.mpg", ["-c:v", "libx264", "-preset", "superfast", "-f", "vob"]),
        ("b-frames.avi", ["-c:v", "libx264", "-preset", "superfast"]),
        ("raw.dav", ["-c", "copy", "-f", "h264"]),
        ("wrapping.ts", ["-c", "copy", "-output_ts_offset", 95441]),
    ],
)
def test_frame_times_match_original(clip, tmp_path, name, options):
    run_ffmpeg("-i", clip, *options, tmp_path / name)
    assert [frame.time for frame in read_frames(tmp_path / name)] == pytest.approx(np.arange(40) / 10, abs=0.001)


@pytest.mark.parametrize(
    ("timestamps", "expected"),
    [
        ([5.0, None, None, 5.3], [5.0, 5.1, 5.2, 5.3]),
        ([None, None, 7.0, 7.1], [0.0, 0.1, 0.2, 0.3]),
        ([5.0, 5.1, 0.0, 0.1], [5.0, 5.1, 5.2, 5.3]),
        ([0.0, 0.1, 0.1, 0.2], [0.0, 0.1, 0.101, 0.2]),
        ([0.0, 0.1, 60.0], [0.0, 0.1, 60.0]),
    ],
)
def test_timeline_repairs_timestamps(timestamps, expected):
    timeline = Timeline(fps=10)
    assert [timeline.assign_time(timestamp) for timestamp in timestamps] == pytest.approx(expected)


def test_one_frame_stream_before_video_is_skipped(clip, tmp_path):
    cv2.imwrite(str(tmp_path / "cover.jpg"), cv2.resize(BACKGROUND, (640, 480)))
    run_ffmpeg("-i", tmp_path / "cover.jpg", "-i", clip, "-map", 0, "-map", 1, "-c", "copy", tmp_path / "drone.mp4")
    assert len(read_frames(tmp_path / "drone.mp4")) == 40


def test_thousands_of_audio_packets_after_video_are_not_damage(clip, tmp_path):
    audio = ["-f", "lavfi", "-i", "sine=d=45:r=8000:samples_per_frame=64"]
    run_ffmpeg("-i", clip, *audio, "-c:v", "copy", "-c:a", "pcm_alaw", tmp_path / "audio.mkv")
    assert len(read_frames(tmp_path / "audio.mkv")) == 40


@pytest.mark.parametrize("video_filter", ["scale=160:240,setsar=2", "scale=320:120,setsar=1/2"])
def test_pixels_are_made_square(tmp_path, video_filter):
    frames = read_frames(encode_video(tmp_path / "video.mp4", render_crossing(2), "-vf", video_filter))
    assert frames[0].image.shape == (240, 320, 3)


def test_size_change_in_concatenated_stream_is_followed(tmp_path):
    first = encode_video(tmp_path / "first.ts", render_crossing(20))
    second = encode_video(tmp_path / "second.ts", [image[:, :200] for image in render_crossing(20)])
    (tmp_path / "joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    frames = read_frames(tmp_path / "joined.ts")
    assert [frame.image.shape[1] for frame in frames] == [320] * 20 + [200] * 20
    assert frames[-1].time == pytest.approx(39 / 20)


def test_timestamps_start_at_creation_time_unless_overridden(clip, tmp_path):
    run_ffmpeg("-i", clip, "-c", "copy", "-metadata", "creation_time=2026-05-04T09:30:00Z", tmp_path / "dated.mp4")
    assert read_frames(tmp_path / "dated.mp4")[10].timestamp == datetime(2026, 5, 4, 9, 30, 1, tzinfo=timezone.utc)
    start_time = datetime(2020, 1, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    timestamp = read_frames(tmp_path / "dated.mp4", start_time=start_time)[10].timestamp
    assert timestamp.isoformat() == "2020-01-01T10:00:01+00:00"


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotate_is_clockwise(degrees):
    [frame] = read_frames([np.rot90(BACKGROUND, degrees // 90)], fps=10, rotate=degrees)
    assert np.array_equal(frame.image, BACKGROUND)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rotate": 45}, "rotate must be"),
        ({"start_time": "noon"}, "start_time must be"),
        ({"ca_file": "missing.pem"}, "missing.pem cannot be loaded: No such file"),
        ({"ca_file": __file__}, "no PEM certificate"),
        ({"capture_size": (0, 480)}, "capture_size must be"),
        ({"capture_size": (640, 480)}, "only to USB and csi://"),
    ],
)
def test_invalid_source_option_is_rejected(clip, options, message):
    with pytest.raises(InputError, match=message):
        read_frames(clip, **options)
