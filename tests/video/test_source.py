"""Parsing of source specifications."""

import pickle

import pytest

from edgeheads import InputError
from edgeheads.video import SourceError
from edgeheads.video.source import configure_source, parse_source
from tests.support.scenes import BACKGROUND, FakeDetector


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "empty"),
        (None, "NoneType"),
        (BACKGROUND, "shape"),
        (99, "no such camera"),
        (-1, "0 to 99"),
        ("/dev/v4l/by-id/usb-none-video-index0", "no such camera"),
        ("rstp://127.0.0.1/main", "unknown scheme"),
        ("rtsp://127.0.0.1:port/main", "malformed"),
        ("srt://127.0.0.1:1", "unknown scheme"),
        ("rtsp:///main", "malformed"),
        ("csi://0 ! filesink location=x", "sensor ID"),
    ],
)
def test_invalid_source_is_rejected(source, message):
    with pytest.raises(InputError, match=message):
        FakeDetector().stream(source)


def test_csi_url_expands_to_live_pipeline():
    source = parse_source("csi://1")
    assert "sensor-id=1 " in source.target and not source.recorded


def test_csi_url_uses_full_sensor_unless_size_is_given():
    source = parse_source("csi://1")
    assert "width=1640,height=1232" in source.target
    assert "width=1280,height=720" in configure_source(source, capture_size=(1280, 720)).target


def test_appsink_is_appended_only_if_missing():
    assert parse_source("v4l2src ! jpegdec").target.endswith("appsink sync=false max-buffers=1 drop=true")
    assert parse_source("v4l2src ! appsink").target == "v4l2src ! appsink"


def test_error_for_mistyped_url_redacts_credentials():
    with pytest.raises(InputError, match=r"^\*\*\*@cam/main: no such file"):
        parse_source("rtsp:/admin:hunter2@cam/main")


def test_source_error_survives_pickling():
    error = pickle.loads(pickle.dumps(SourceError("camera 0", "permission denied")))
    assert (str(error), error.reason) == ("camera 0: permission denied", "permission denied")
