"""Fixtures of the service tests."""

import pytest

from tests.support.scenes import encode_video, render_crossing, render_round_trip, write_video
from tests.support.servers import Mediamtx


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Run in `tmp_path`, which holds the recording `walk.mp4` and the state directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    write_video(tmp_path / "walk.mp4", render_crossing())


@pytest.fixture
def rtsp_server(tmp_path):
    """An RTSP server that loops `round_trip.mp4`."""
    with Mediamtx(tmp_path) as server:
        server.publish_clip(encode_video(tmp_path / "round_trip.mp4", render_round_trip()))
        yield server
