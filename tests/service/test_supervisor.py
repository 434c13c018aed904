"""A service with several cameras, and with sources that fail."""

import threading

import pytest

from edgeheads import InputError
from edgeheads.service import supervisor
from tests.service.support import create_service, read_records, requires_rtsp
from tests.support.scenes import read_video, render_crossing, run_in_background, write_video
from tests.support.servers import wait_until

pytestmark = pytest.mark.usefixtures("working_directory")


def test_recordings_use_at_most_one_thread_per_core(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "count_usable_cores", lambda: 2)
    service = create_service(*[{"source": write_video(tmp_path / "short.mp4", render_crossing(2))}] * 40)
    thread_counts = []
    service.run(
        lambda: thread_counts.append(sum(thread.name == "edgeheads-service" for thread in threading.enumerate()))
    )
    assert [camera.snapshot.frame_count for camera in service.cameras] == [2] * 40 and max(thread_counts) <= 2


def test_failed_source_leaves_existing_output_intact(tmp_path):
    (tmp_path / "bad.mp4").write_text("no video")
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(InputError, match="bad.mp4"):
        create_service({"source": "bad.mp4", "outputs": ["a.csv"]}).run()
    assert (tmp_path / "a.csv").read_text() == "old"


def test_truncated_recording_leaves_readable_outputs_and_others_continue(tmp_path, caplog):
    data = write_video(tmp_path / "cut.avi", render_crossing()).read_bytes()
    (tmp_path / "cut.avi").write_bytes(data[: len(data) // 2])
    outputs = {"outputs": ["a.jsonl", "a.mp4"]}
    with pytest.raises(InputError, match="1 of 2 sources failed"):
        create_service({"source": "cut.avi", **outputs}, outputs).run()
    assert "cut.avi: cut off" in caplog.text
    assert 10 < len(read_records("a-cut.jsonl", "frame")) == len(read_video("a-cut.mp4")[0]) < 30
    assert len(read_records("a-walk.jsonl", "frame")) == 40


@requires_rtsp
def test_unavailable_camera_is_retried_while_others_continue(rtsp_server, tmp_path):
    service = create_service(
        {"source": rtsp_server.get_url(), "outputs": ["a.jsonl"]}, {"source": rtsp_server.get_url("late")}
    )
    first, late = service.cameras
    with run_in_background(service.run, service.stop):
        wait_until(lambda: first.snapshot.frame_count > 10 and late.snapshot.status == "lost")
        assert late.snapshot.reason and "rtsp://" not in late.snapshot.reason
        rtsp_server.publish_clip(tmp_path / "round_trip.mp4", "late")
        wait_until(lambda: late.snapshot.frame_count > 10)
        rtsp_server.publishers["cam"].kill()
        wait_until(lambda: first.snapshot.status == "lost")
        frame_count = late.snapshot.frame_count
        wait_until(lambda: late.snapshot.frame_count > frame_count + 10)
        assert first.snapshot.counts.head_count is None and late.snapshot.counts.head_count == 2
    assert [record["status"] for record in read_records("a.jsonl", "status")][-2:] == ["lost", "ended"]


@requires_rtsp
def test_run_raises_if_no_camera_opens(rtsp_server):
    with pytest.raises(InputError, match="none of the 2 sources"):
        create_service({"source": rtsp_server.get_url("absent")}, {"source": "/dev/v4l/by-id/unplugged"}).run()
