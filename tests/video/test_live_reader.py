"""Reading of cameras, against real RTSP and HTTP servers."""

import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from itertools import cycle, islice, pairwise

import cv2
import numpy as np
import pytest

import edgeheads.temporal
from edgeheads import InputError, LineCounter, UnavailableError, Zone
from edgeheads.pipeline.stream import Stream
from edgeheads.video import SourceError, av_input, health, live_reader
from edgeheads.video.source import parse_source
from tests.support.scenes import (
    FakeDetector,
    encode_video,
    render_frame,
    render_round_trip,
    requires_programs,
    run_in_background,
    serve_http,
    write_video,
)
from tests.support.servers import PASSWORD, Mediamtx, find_free_port, wait_until
from tests.video.helpers import list_reader_threads

requires_rtsp = requires_programs("mediamtx", "ffmpeg")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return encode_video(tmp_path_factory.mktemp("clip") / "round_trip.mp4", render_round_trip())


@pytest.fixture
def server(tmp_path, request):
    with Mediamtx(tmp_path, tls=getattr(request, "param", "rtsp") == "rtsps") as server:
        yield server


@contextmanager
def consume_stream(url, on_frame=lambda frame: None, **options):
    """Iterate a stream on a background thread. Yield it with the growing lists of its frames and statuses."""
    frames, statuses = [], []
    stream = FakeDetector().stream(url, on_status=statuses.append, **options)

    def collect_frames():
        for frame in stream:
            on_frame(frame)
            frames.append(frame)

    with run_in_background(collect_frames, stream.close):
        wait_until(lambda: len(frames) > 5)
        yield stream, frames, statuses
    assert (statuses[:2], statuses[-1]) == (["connecting", "live"], "ended")
    assert all(earlier.index < later.index and earlier.time < later.time for earlier, later in pairwise(frames))


def collect_track_ids(frames):
    return {int(track_id) for frame in frames for track_id in frame.heads.ids}


@requires_rtsp
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_rtsp_camera_is_counted_and_released(server, tmp_path, codec):
    server.publish_clip(encode_video(tmp_path / "clip.mp4", render_round_trip(), codec=codec))
    line = LineCounter((0.5, 0), (0.5, 1))
    with consume_stream(server.get_url(), line.update) as (stream, _, _):
        wait_until(lambda: line.in_count and line.out_count)
        assert stream.live and stream.frame_count is None
    wait_until(lambda: "closed" in server.log.read_text())


@requires_rtsp
def test_slow_consumer_receives_newest_frame(server, clip):
    server.publish_clip(clip)
    with FakeDetector().stream(server.get_url()) as stream:
        frames = iter(stream)
        first_frame = next(frames)
        original_image, initial_dropped_count = first_frame.image.copy(), stream.dropped
        wait_until(lambda: stream.dropped >= initial_dropped_count + 20)
        assert next(frames).index > first_frame.index + 20
        assert np.array_equal(first_frame.image, original_image)


@requires_rtsp
@pytest.mark.parametrize("failure", ["server killed", "server stalled", "camera killed", "camera stalled"])
@pytest.mark.parametrize("server", ["rtsp", "rtsps"], indirect=True)
def test_outage_is_reported_and_stream_recovers(server, clip, failure, monkeypatch, caplog):
    monkeypatch.setattr(av_input, "READ_TIMEOUT_SECONDS", 2.0)
    publisher = server.publish_clip(clip)
    failing_process = server if "server" in failure else publisher
    with consume_stream(server.get_url(), lookahead=0.3, ca_file=server.certificate) as (stream, frames, statuses):
        failing_process.kill() if "killed" in failure else failing_process.suspend()
        wait_until(lambda: stream.status == "lost")
        assert stream.reason == "the video stopped"
        wait_until(lambda: len(frames) + stream.dropped == frames[-1].index + 1)
        count_before_outage = len(frames)
        if failure == "server killed":
            server.start()
        server.publish_clip(clip) if "killed" in failure else failing_process.resume()
        gap_index = wait_until(
            lambda: next((index for index in range(count_before_outage, len(frames)) if frames[index].gap), None)
        )
        wait_until(lambda: len(frames) > gap_index + 10 and len(frames[-1].heads))
    assert 0.25 <= frames[gap_index].gap <= frames[gap_index].time - frames[gap_index - 1].time + 1e-6
    ids_before, ids_after = collect_track_ids(frames[:gap_index]), collect_track_ids(frames[gap_index:])
    assert ids_after and not ids_before & ids_after
    assert "lost" in statuses and "camera lost" in caplog.text and PASSWORD not in caplog.text


@requires_rtsp
def test_resolution_change_preserves_lines_zones_and_totals(server, clip, tmp_path):
    large_clip = encode_video(tmp_path / "large.mp4", [cv2.resize(image, (480, 360)) for image in render_round_trip()])
    server.publish_clip(clip)
    line, zone = LineCounter((0.5, 0), (0.5, 1)), Zone([(0.05, 0.7), (0.2, 0.7), (0.2, 0.9), (0.05, 0.9)])
    with consume_stream(server.get_url(), lambda frame: (line.update(frame), zone.update(frame))) as (_, frames, _):
        wait_until(lambda: line.in_count)
        server.publish_clip(large_clip)
        wait_until(lambda: frames[-1].image.shape == (360, 480, 3))
        previous_count = line.in_count
        wait_until(lambda: line.in_count > previous_count >= 1 and zone.count == 1)


@requires_rtsp
@pytest.mark.parametrize(("gain", "reason"), [(0, health.BLACK_REASON), (1, health.FROZEN_REASON)])
def test_black_or_frozen_video_is_outage(server, tmp_path, monkeypatch, gain, reason):
    monkeypatch.setattr(health, "FREEZE_TIMEOUT_SECONDS", 1.0)
    images = render_round_trip()[:20] + [render_frame() * gain] * 60
    server.publish_clip(encode_video(tmp_path / "clip.mp4", images, "-qp", 20))
    with consume_stream(server.get_url()) as (stream, frames, _):
        wait_until(lambda: stream.reason == reason)
        count_before_outage = len(frames)
        wait_until(lambda: stream.status == "live" and any(frame.gap for frame in frames[count_before_outage:]))
    assert all(frame.image.max() > 100 for frame in frames)


@requires_rtsp
def test_frozen_image_with_head_is_not_outage(server, tmp_path, monkeypatch):
    monkeypatch.setattr(health, "FREEZE_TIMEOUT_SECONDS", 0.2)
    server.publish_clip(encode_video(tmp_path / "clip.mp4", [render_frame((40, 190))] * 10, "-qp", 20))
    with consume_stream(server.get_url(), temporal=False) as (_, frames, statuses):
        wait_until(lambda: frames[-1].index > 80 or "lost" in statuses)
    assert "lost" not in statuses


@requires_rtsp
def test_close_from_another_thread_ends_iteration_during_outage(server, clip):
    server.publish_clip(clip)
    with consume_stream(server.get_url()) as (stream, _, _):
        server.kill()
        wait_until(lambda: stream.status == "lost")
    assert not list_reader_threads()


@requires_rtsp
def test_frame_time_is_independent_of_wall_clock(server, clip, monkeypatch):
    server.publish_clip(clip)
    with consume_stream(server.get_url()) as (_, frames, _):
        monkeypatch.setattr(live_reader, "get_utc_now", lambda: frames[0].timestamp.replace(year=1970, day=1))
        wait_until(lambda: frames[-1].timestamp.year == 1970)
    assert frames[-1].time < 600


@requires_rtsp
def test_warm_up_precedes_connection(server, clip, monkeypatch):
    server.publish_clip(clip)
    events, detector = [], FakeDetector()
    monkeypatch.setattr(edgeheads.temporal, "warm_up", lambda: events.append("warm up"))
    detector.prepare = lambda height, width: events.append("prepare")
    detector.stream(server.get_url(), on_status=events.append).close()
    assert events == ["warm up", "prepare", "connecting", "live", "ended"]


@requires_rtsp
def test_credentials_are_escaped_for_server_and_redacted_in_errors(server, clip):
    server.publish_clip(clip)
    FakeDetector().stream(server.get_url(credentials="odd:a#b@c")).close()
    for url in (server.get_url(credentials="admin:wrong"), server.get_url("absent")):
        with pytest.raises(InputError, match=r"^rtsp://\*\*\*@127.*check the path, the user name and the password"):
            FakeDetector().stream(url)


def test_failed_first_connection_raises_with_reason():
    statuses = []
    with pytest.raises(SourceError) as raised:
        Stream(FakeDetector(), f"rtsp://127.0.0.1:{find_free_port()}/cam", temporal=False, on_status=statuses.append)
    assert raised.value.reason == "cannot connect: Connection refused"
    assert statuses == ["connecting", "ended"]


@requires_rtsp
def test_first_connection_is_retried_and_each_new_reason_is_reported(server, clip, caplog):
    server.kill()
    frames, statuses = [], []
    stream = Stream(FakeDetector(), server.get_url(), temporal=False, on_status=statuses.append, retry_on_failure=True)
    assert statuses == ["connecting"]
    with run_in_background(lambda: frames.extend(stream), stream.close):
        wait_until(lambda: stream.reason == "cannot connect: Connection refused")
        server.start()
        wait_until(lambda: "check the path" in stream.reason)
        server.publish_clip(clip)
        wait_until(lambda: frames)
        assert (stream.status, stream.reason, stream.live) == ("live", "", True)
    assert statuses == ["connecting", "lost", "lost", "live", "ended"]
    assert [record.levelname for record in caplog.records] == ["WARNING"] and PASSWORD not in caplog.text
    assert not any(frame.gap for frame in frames)


def test_close_from_another_thread_cancels_first_connection_retries():
    statuses, results, url = [], [], f"rtsp://127.0.0.1:{find_free_port()}/cam"
    stream = Stream(FakeDetector(), url, temporal=False, on_status=statuses.append, retry_on_failure=True)
    with run_in_background(lambda: results.append(stream.open()), stream.close):
        wait_until(lambda: stream.status == "lost")
    assert (results, statuses, list(stream)) == ([False], ["connecting", "lost", "ended"], [])


def test_close_during_successful_connection_releases_decoder(tmp_path, monkeypatch):
    statuses, close_calls = [], []
    stream = Stream(FakeDetector(), 0, temporal=False, on_status=statuses.append, retry_on_failure=True)
    decoder = live_reader.open_decoder(parse_source(write_video(tmp_path / "clip.mp4", render_round_trip())))
    monkeypatch.setattr(decoder, "close", lambda: close_calls.append(True))
    monkeypatch.setattr(live_reader, "open_decoder", lambda source: stream.close() or decoder)
    assert not stream.open()
    assert (close_calls, statuses, list_reader_threads()) == ([True], ["connecting", "ended"], [])


def test_retried_url_can_resolve_to_recording(tmp_path):
    frames = []
    with serve_http(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as address:
        stream = Stream(FakeDetector(), f"http://{address}/clip.avi", temporal=False, retry_on_failure=True)
        with run_in_background(lambda: frames.extend(stream), stream.close):
            wait_until(lambda: stream.status == "lost")
            assert stream.live
            write_video(tmp_path / "partial.avi", render_round_trip()).rename(tmp_path / "clip.avi")
            wait_until(lambda: stream.status == "ended")
    assert (len(frames), stream.live, stream.source.recorded, stream.frame_count) == (40, False, True, 40)


def test_recording_and_missing_library_are_not_retried(tmp_path, monkeypatch):
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(SourceError, match="empty"):
        Stream(FakeDetector(), tmp_path / "empty.mp4", temporal=False, retry_on_failure=True)
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _: False)
    stream = Stream(FakeDetector(), "csi://0", temporal=False, retry_on_failure=True)
    with pytest.raises(UnavailableError, match="without GStreamer"):
        stream.open()
    assert stream.status == "ended"


def test_motion_jpeg_over_http_is_live_and_reconnects():
    class MotionJpegHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.send_header("Content-Length", "2147483647")  # some cameras send this
            self.end_headers()
            for image in islice(cycle(render_round_trip()), 60):  # then it disconnects
                jpeg = cv2.imencode(".jpg", image)[1].tobytes()
                self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg))
                self.wfile.write(jpeg + b"\r\n")
                time.sleep(0.02)

    with serve_http(MotionJpegHandler) as address, consume_stream(f"http://{address}/video") as (stream, frames, _):
        wait_until(lambda: any(frame.gap for frame in frames))
        assert stream.live


@requires_programs("ffmpeg")
def test_fragmented_mp4_over_http_is_live_despite_declared_duration(tmp_path):
    data = encode_video(tmp_path / "clip.mp4", render_round_trip(), "-movflags", "frag_keyframe").read_bytes()

    class FragmentHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(data)

    with (
        serve_http(FragmentHandler) as address,
        FakeDetector().stream(f"http://{address}/stream.mp4", temporal=False) as stream,
    ):
        assert stream.live and stream.frame_count is None
        assert any(frame.gap for frame in stream)


@requires_rtsp
def test_hls_is_paced_in_real_time(tmp_path, clip):
    with Mediamtx(tmp_path, hls=True) as server:
        server.publish_clip(clip)
        url = f"http://admin:{PASSWORD}@127.0.0.1:{server.hls_port}/cam/index.m3u8"
        with consume_stream(url) as (stream, frames, _):
            wait_until(lambda: len(frames) > 30)
            assert stream.live and frames[30].time - frames[0].time > 1
