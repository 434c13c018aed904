"""Verification of the certificates of RTSPS and HTTPS sources."""

import ssl
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from edgeheads import InputError
from edgeheads.video.av_input import open_container
from edgeheads.video.source import parse_source
from tests.support.scenes import (
    FakeDetector,
    encode_video,
    render_crossing,
    requires_programs,
    run_in_background,
    serve_http,
)
from tests.support.servers import PASSWORD, Mediamtx, create_certificate, wait_until

pytestmark = requires_programs("ffmpeg", "openssl")


@requires_programs("mediamtx")
def test_rtsps_camera_requires_its_own_certificate(tmp_path):
    other_certificate, _ = create_certificate(tmp_path / "other", "DNS:camera.invalid")
    with Mediamtx(tmp_path, tls=True) as server:
        server.publish_clip(encode_video(tmp_path / "clip.mp4", render_crossing()))
        for ca_file in (None, other_certificate):
            with pytest.raises(InputError, match="certificate is not trusted.*ca_file") as raised:
                FakeDetector().stream(server.get_url(), temporal=False, ca_file=ca_file)
            assert PASSWORD not in str(raised.value)
        with FakeDetector().stream(server.get_url(), temporal=False, ca_file=server.certificate) as stream:
            assert len(next(iter(stream)).heads) == 2


class FileHandler(SimpleHTTPRequestHandler):
    """Serves files. `/private` requires credentials, and a file whose name starts with "live" has no length."""

    def do_GET(self):
        self.server.authorizations.append(self.headers["Authorization"])
        if self.path != "/private":
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="videos"')
        self.end_headers()

    def send_header(self, name, value):
        if name != "Content-Length" or not self.path.startswith("/live"):
            super().send_header(name, value)


@contextmanager
def serve_https(directory, subject_alt_name="IP:127.0.0.1"):
    certificate, key = create_certificate(directory / "server", subject_alt_name)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(FileHandler, directory=directory)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url, server.certificate = f"https://127.0.0.1:{server.server_port}", certificate
        server.authorizations = []
        with run_in_background(partial(server.serve_forever, 0.01), server.shutdown):
            yield server


@contextmanager
def serve_redirect(target_url):
    """Yield an HTTP URL with credentials. Its server requires them, and then redirects each path to `target_url`."""

    class RedirectHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302 if self.headers["Authorization"] else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="videos"')
            self.send_header("Location", target_url + self.path)
            self.end_headers()

    with serve_http(RedirectHandler) as address:
        yield f"http://admin:{PASSWORD}@{address}"


@pytest.mark.parametrize("name", ["clip.mkv", "playlist.m3u8"])
def test_https_trusts_system_authorities(tmp_path, monkeypatch, name):
    encode_video(tmp_path / name, render_crossing())
    with serve_https(tmp_path) as server, serve_redirect(server.url) as redirect_url:
        urls = [f"{server.url}/{name}", f"{redirect_url}/{name}"]
        for url in urls:
            with pytest.raises(InputError, match="certificate is not trusted"):
                FakeDetector().stream(url, temporal=False)
        assert server.authorizations == []
        monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
        for url in urls:
            assert len(list(FakeDetector().stream(url, temporal=False))) == 40


@pytest.mark.parametrize("name", ["clip.mkv", "playlist.m3u8"])
def test_redirect_to_https_uses_ca_file_and_omits_credentials(tmp_path, name):
    encode_video(tmp_path / name, render_crossing())
    other_certificate, _ = create_certificate(tmp_path / "other", "IP:127.0.0.1")
    with serve_https(tmp_path, "DNS:camera.invalid") as server, serve_redirect(server.url) as url:
        with pytest.raises(InputError, match="certificate is not trusted.*ca_file") as raised:
            FakeDetector().stream(f"{url}/{name}", temporal=False, ca_file=other_certificate)
        assert PASSWORD not in str(raised.value)
        assert len(list(FakeDetector().stream(f"{url}/{name}", temporal=False, ca_file=server.certificate))) == 40
        assert set(server.authorizations) == {None}


def test_redirected_camera_reconnects(tmp_path):
    encode_video(tmp_path / "live.ts", render_crossing())
    with (
        serve_https(tmp_path, "DNS:camera.invalid") as server,
        serve_redirect(server.url) as url,
        FakeDetector().stream(f"{url}/live.ts", temporal=False, ca_file=server.certificate) as stream,
    ):
        request_count = len(server.authorizations)
        frames = iter(stream)
        next(frames)
        wait_until(lambda: len(server.authorizations) >= request_count + 2, 30)
        assert stream.live


def test_ffmpeg_does_not_follow_redirect_to_https(tmp_path):
    encode_video(tmp_path / "clip.mkv", render_crossing())
    with serve_https(tmp_path) as server, serve_redirect(server.url) as url:
        with pytest.raises(InputError):
            open_container(parse_source(f"{url}/clip.mkv"))
        assert server.authorizations == []


def test_challenge_from_another_origin_is_not_answered(tmp_path):
    with serve_https(tmp_path) as server, serve_redirect(server.url) as url:
        with pytest.raises(InputError, match="401"):
            FakeDetector().stream(f"{url}/private", temporal=False, ca_file=server.certificate)
        assert set(server.authorizations) == {None}
