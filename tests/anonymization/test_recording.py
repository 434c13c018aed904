"""`blur_recording`, on clips whose heads are bright squares."""

import av
import numpy as np
import pytest

from edgeheads import Detections, InputError
from edgeheads.anonymization import AddedBox, BlurOptions, blur_recording
from tests.support.scenes import (
    FakeDetector,
    encode_video,
    read_video,
    render_crossing,
    render_frame,
    requires_programs,
    run_ffmpeg,
    write_video,
)
from tests.support.servers import find_program


class FixedDetector(FakeDetector):
    def __init__(self, box, score):
        self._detections = Detections([box], [score])

    def __call__(self, image, conf=None):
        return self._detections[self._detections.scores >= conf]


def blur_clip(source, detectors=None, **options):
    output = source.with_name("out.mp4")
    blur_recording(detectors or [FakeDetector()], source, output, BlurOptions(**{"style": "solid", **options}))
    return read_video(output)[0]


def is_black(image, x, y, radius=10):
    return image[y - radius : y + radius, x - radius : x + radius].max() < 30


def read_times(path, stream_type):
    with av.open(str(path)) as container:
        return np.array([frame.time for frame in container.decode(**{stream_type: 0})])


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.avi", render_crossing())


@pytest.mark.parametrize("threads", [1, 3])
def test_heads_are_blurred_from_before_first_detection_and_nothing_else_changes(tmp_path, threads):
    centers = [(60 + 4 * index, 80) for index in range(50)]
    images = [render_frame(*[center][: 20 <= index < 30]) for index, center in enumerate(centers)]
    outputs = blur_clip(write_video(tmp_path / "clip.avi", images), threads=threads)
    assert len(outputs) == 50
    assert all(is_black(outputs[index], *centers[index]) for index in range(11, 39))
    assert outputs[5].min() > 15
    assert max(abs(out[120:].astype(int) - image[120:]).mean() for out, image in zip(outputs, images, strict=True)) < 5


def test_weak_detections_of_every_model_are_blurred_with_margin(clip):
    detectors = [FixedDetector([150, 150, 170, 170], 0.19), FixedDetector([250, 150, 270, 170], 0.21)]
    assert all(is_black(image, 260, 160, 26) for image in blur_clip(clip, detectors, margin=1))
    assert not is_black(blur_clip(clip, detectors)[0], 260, 160, 26)


def test_kept_track_is_visible_from_first_frame_and_other_is_not(tmp_path):
    images = [render_frame((40, 190), *[(200, 80)][: index >= 10]) for index in range(30)]
    outputs = blur_clip(write_video(tmp_path / "clip.avi", images), keep_ids=[2])
    assert all(image[70:90, 190:210].min() > 15 and is_black(image, 40, 190) for image in outputs)


def test_added_box_moves_during_its_interval(clip):
    added = AddedBox(box=(100, 140, 140, 180), start=0.5, end=1, end_box=(200, 140, 240, 180))
    outputs = blur_clip(clip, added_boxes=[added])
    assert all(is_black(outputs[index], 120 + 10 * (index - 10), 160, 16) for index in range(10, 21))
    assert not is_black(outputs[9], 120, 160) and not is_black(outputs[21], 220, 160)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_ids": [3]}, "no track 3"),
        ({"added_boxes": [AddedBox(box=(400, 0, 500, 9))]}, "outside the 320x240"),
        ({"added_boxes": [AddedBox(box=(0, 0, 9, 9), start=30)]}, "last frame is at 1.95"),
    ],
)
def test_option_that_matches_nothing_is_refused_without_output(clip, options, message):
    with pytest.raises(InputError, match=message):
        blur_clip(clip, **options)
    assert list(clip.parent.iterdir()) == [clip]


def test_existing_files_are_never_lost(tmp_path):
    source = write_video(tmp_path / "clip.mp4", render_crossing(3))
    with pytest.raises(InputError, match="overwrite the input"):
        blur_recording([FakeDetector()], source, source)
    (tmp_path / "out.mp4").write_text("earlier")
    (tmp_path / "index.html").write_text("unrelated")
    with pytest.raises(InputError, match="already exists"):
        blur_clip(source, review_path=tmp_path / "index.html")
    assert len(blur_clip(source)) == 3 and (tmp_path / "out.old1.mp4").read_text() == "earlier"


@requires_programs("ffmpeg")
@pytest.mark.parametrize("output_suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(
    ("suffix", "codec"), [(".mp4", "aac"), (".ts", "aac"), (".ts", "mp2"), (".mov", "pcm_mulaw"), (".mkv", "libopus")]
)
def test_audio_and_variable_timing_are_kept_and_location_is_dropped(tmp_path, suffix, codec, output_suffix):
    timing = ["-vf", r"select=not(between(n\,5\,14))", "-vsync", "vfr"]
    video = encode_video(tmp_path / "video.mp4", render_crossing(30), *timing)
    source, output = tmp_path / f"clip{suffix}", tmp_path / f"out{output_suffix}"
    tone = ["-f", "lavfi", "-i", "sine=duration=2:sample_rate=16000,adelay=1000"]
    run_ffmpeg("-i", video, *tone, "-c:v", "copy", "-c:a", codec, "-metadata", "location=+48.85+002.29/", source)
    blur_recording([FakeDetector()], source, output)
    times, expected_times = read_times(output, "video"), read_times(source, "video")
    assert times - times[0] == pytest.approx(expected_times - expected_times[0], abs=0.002)
    with av.open(str(output)) as container:
        assert not any("location" in key.lower() for key in container.metadata)
        assert container.streams.audio[0].codec_context.name == "aac"
        tone_times = [frame.time for frame in container.decode(audio=0) if abs(frame.to_ndarray()).max() > 0.05]
    assert (tone_times[0] - times[0], tone_times[-1] - times[0]) == pytest.approx((1, 3), abs=0.08)


@requires_programs("ffmpeg", "chromium")
def test_output_and_review_page_work_in_chromium(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    source, review_path = tmp_path / "<img src=x>.mkv", tmp_path / "review.html"
    video = encode_video(tmp_path / "video.mp4", render_crossing(30))
    run_ffmpeg("-i", video, "-f", "lavfi", "-i", "sine=duration=1.5", "-c:v", "copy", "-c:a", "ac3", source)
    blur_clip(source, [FixedDetector([250, 150, 270, 170], 0.15), FakeDetector()], review_path=review_path)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=find_program("chromium"), args=["--autoplay-policy=no-user-gesture-required"]
        )
        page = browser.new_page()
        page.goto(review_path.as_uri())
        assert page.inner_text("h1") == source.name
        entries = page.locator("#moments code").all_inner_texts()
        assert [AddedBox.model_validate_json(entry).box for entry in entries] == [(240, 140, 280, 180)] * 2
        blur_clip(source, review_path=review_path)
        page.reload()
        assert page.locator("#tracks code").all_inner_texts() == ["--keep 1", "--keep 2"]
        page.goto((tmp_path / "out.mp4").as_uri())
        page.wait_for_function("document.querySelector('video').ended")
        state = page.eval_on_selector("video", "video => [video.videoWidth, video.webkitAudioDecodedByteCount > 0]")
        browser.close()
    assert state == [320, True]


@requires_programs("ffmpeg")
def test_truncated_input_gives_readable_part_and_reports_damage(tmp_path):
    video, source = encode_video(tmp_path / "video.mp4", render_crossing()), tmp_path / "clip.mp4"
    run_ffmpeg("-i", video, "-f", "lavfi", "-i", "sine=duration=2", "-c:v", "copy", "-movflags", "faststart", source)
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    result = blur_recording([FakeDetector()], source, tmp_path / "out.mp4")
    assert result.damage and 10 <= result.frame_count == len(read_video(tmp_path / "out.mp4")[0]) < 40


@requires_programs("ffmpeg")
def test_audio_continues_across_clock_restart(tmp_path):
    video, part = encode_video(tmp_path / "video.mp4", render_crossing(20)), tmp_path / "part.ts"
    run_ffmpeg("-i", video, "-f", "lavfi", "-i", "sine=duration=1", "-c:v", "copy", "-c:a", "aac", part)
    (tmp_path / "clip.ts").write_bytes(part.read_bytes() * 2)
    assert len(blur_clip(tmp_path / "clip.ts")) == 40
    assert read_times(tmp_path / "out.mp4", "audio")[-1] == pytest.approx(2, abs=0.15)
