"""Redaction and escaping of credentials."""

import pytest

from edgeheads.utils.redaction import escape_credentials, redact_credentials
from edgeheads.video.source import parse_source


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rtsp://cam:554/main?channel=1", "rtsp://cam:554/main?channel=1"),
        ("rtsp://admin:hunter2@cam/main", "rtsp://***@cam/main"),
        ("rtsp://admin:hun@t/e#r 2@cam/main", "rtsp://***@cam/main"),
        ("http://cam/video?usr=a&PWD=hunter2&size=2", "http://cam/video?usr=a&PWD=***&size=2"),
        ("http://cam/video?access_token=hun@ter2", "http://***"),
        ("rtsp://cam/user=a_password=hunter2_channel=1.sdp", "rtsp://cam/user=a_password=***_channel=1.sdp"),
        ("rtsp://cam/user=a_password=hun_ter2", "rtsp://cam/user=a_password=***"),
        ("tcp://cam:9000?passphrase=hunter2", "tcp://cam:9000?passphrase=***"),
        ('rtspsrc location="rtsp://a:hunter2@cam/" ! x', 'rtspsrc location="rtsp://***@cam/" ! x'),
        ('rtspsrc location=rtsp://cam user-pw="hun ter2" ! x', "rtspsrc location=rtsp://cam user-pw=*** ! x"),
    ],
)
def test_credentials_are_redacted(text, expected):
    assert redact_credentials(text) == expected
    source = parse_source(text)
    assert "ter2" not in repr(source)
    assert source.has_credentials == ("***" in expected)


def test_reserved_characters_in_password_are_escaped():
    assert escape_credentials("rtsp://a:b/c#d@cam/x") == "rtsp://a:b%2Fc%23d@cam/x"


@pytest.mark.parametrize(
    "url", ["rtsp://a:b%2Fc@cam/x", "rtsp://a:b@c@cam/x", "http://cam:80/v@2x.mjpg", "rtsp://[::1]:554/x"]
)
def test_well_formed_url_is_not_escaped(url):
    assert escape_credentials(url) == url
