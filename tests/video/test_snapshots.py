"""Snapshot cameras and image URLs, against an HTTP server on loopback."""

import csv
import hashlib
import io
import logging
import ssl
import subprocess
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list

import cv2
import pytest

from edgeheads import Detector, InputError, samples
from edgeheads.cli.main import main
from edgeheads.service import Service, make_config
from edgeheads.video import image_fetcher
from edgeheads.video.http_client import HttpClient
from edgeheads.video.source import configure_source, parse_source
from tests.support.scenes import FakeDetector, render_crossing, requires_programs, run_in_background
from tests.support.servers import Mosquitto, Subscriber, wait_until

JPEG = samples.PORTRAIT.read_bytes()


def compute_md5(text):
    return hashlib.md5(text.encode()).hexdigest()


class CameraHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        authorization = self.headers.get("Authorization", "")
        self.server.authorizations.append(authorization)
        if self.path == "/stalled":
            self.server.stopped.wait()
        elif self.path == "/redirect":
            self.send_reply(302, {"Location": self.server.redirect_url})
        elif self.path == "/basic" and authorization != f"Basic {b64encode(b'admin:s3@cret').decode()}":
            self.send_reply(401, {"WWW-Authenticate": 'Basic realm="r"'})
        elif self.path == "/digest" and not self.has_valid_digest(authorization):
            self.send_reply(401, {"WWW-Authenticate": 'Digest realm="r", nonce="n", qop="auth"'})
        elif self.path.startswith("/untyped"):
            length = {"Content-Length": len(self.server.body)} if "sized" in self.path else {}
            self.send_reply(200, {"Content-Type": "application/octet-stream", **length}, self.server.body)
        elif self.path == "/missing" or self.server.is_down:
            self.send_reply(404, {})
        else:
            self.send_reply(200, {"Content-Type": "image/jpeg"}, JPEG)

    def has_valid_digest(self, authorization):
        fields = parse_keqv_list(parse_http_list(authorization.removeprefix("Digest ")))
        parts = [compute_md5("admin:r:s3@cret"), "n", fields.get("nc", ""), fields.get("cnonce", ""), "auth"]
        return fields.get("response") == compute_md5(":".join([*parts, compute_md5("GET:/digest")]))

    def send_reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_camera(tls_context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), CameraHandler) as server:
        server.authorizations, server.is_down, server.stopped = [], False, threading.Event()
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls_context else 'http'}://admin:s3%40cret@127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # a client may disconnect after the headers
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.stopped.set()
        server.shutdown()


@pytest.fixture
def camera():
    with serve_camera() as server:
        yield server


@pytest.fixture
def other_camera():
    with serve_camera() as server:
        yield server


@pytest.fixture(scope="module")
def detector():
    return Detector(backend="cpu")


def fetch_url(url):
    return image_fetcher.fetch_image_bytes(parse_source(url))


@pytest.mark.parametrize("path", ["/basic", "/digest"])
def test_challenge_is_answered_without_exposing_credentials(camera, caplog, path):
    caplog.set_level(logging.DEBUG)
    assert fetch_url(camera.url + path) == JPEG
    with pytest.raises(InputError, match="HTTP 401 Unauthorized") as error:
        fetch_url(camera.url.replace("admin", "other") + path)
    assert "cret" not in str(error.value) + caplog.text


def test_credentials_follow_redirect_only_to_same_origin(camera, other_camera):
    camera.redirect_url = "/digest"
    assert fetch_url(f"{camera.url}/redirect") == JPEG
    camera.redirect_url = f"http://127.0.0.1:{other_camera.server_port}/basic"
    with pytest.raises(InputError, match="HTTP 401"):
        fetch_url(f"{camera.url}/redirect")
    assert other_camera.authorizations == [""]


@requires_programs("openssl")
def test_self_signed_certificate_needs_ca_file(tmp_path):
    certificate, key = tmp_path / "camera.crt", tmp_path / "camera.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=camera"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with serve_camera(context) as camera:
        source = parse_source(f"{camera.url}/digest")
        assert image_fetcher.fetch_image_bytes(configure_source(source, ca_file=certificate)) == JPEG
        with pytest.raises(InputError, match="CERTIFICATE_VERIFY_FAILED.*ca_file"):
            image_fetcher.fetch_image_bytes(source)


def test_size_and_time_are_limited(camera, monkeypatch):
    monkeypatch.setattr(image_fetcher, "MAX_IMAGE_BYTES", 1000)
    with pytest.raises(InputError, match="exceeds the limit"):
        fetch_url(camera.url)
    monkeypatch.setattr(image_fetcher, "FETCH_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(InputError, match="no complete response"):
        fetch_url(f"{camera.url}/stalled")


def test_detector_accepts_bytes_and_file_objects(detector):
    assert detector([JPEG, io.BytesIO(JPEG)]) == [detector(samples.PORTRAIT)] * 2


def test_still_image_without_interval_is_rejected(camera, detector):
    with pytest.raises(InputError, match="set interval"):
        detector.stream(camera.url)


@pytest.mark.parametrize("path", ["/untyped", "/untyped-sized", "/untyped-sized.jpg"])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp"])
def test_still_image_is_recognized_by_content(camera, path, suffix):
    camera.body = cv2.imencode(suffix, next(iter(render_crossing())))[1].tobytes()
    with pytest.raises(InputError, match="set interval"):
        FakeDetector().stream(camera.url + path, temporal=False)


def test_raw_motion_jpeg_is_not_a_still_image(camera):
    camera.body = b"".join(cv2.imencode(".jpg", image)[1].tobytes() for image in render_crossing())
    assert len(list(FakeDetector().stream(f"{camera.url}/untyped-sized", temporal=False))) == 40


def test_lines_with_interval_are_rejected():
    settings = {"source": "http://127.0.0.1/still", "interval": 60, "lines": [{"points": [[0.5, 0], [0.5, 1]]}]}
    with pytest.raises(InputError, match=r"lines need tracks.*\(interval\)"):
        make_config({"cameras": [settings]})


@pytest.mark.parametrize("source", ["rtsp://127.0.0.1/main", 0, samples.PORTRAIT])
def test_interval_is_rejected_for_non_http_source(source):
    with pytest.raises(InputError, match="interval applies only to the HTTP or HTTPS URL"):
        configure_source(parse_source(source), interval=60)


def test_detect_writes_one_row_per_url_with_zones(camera, detector, capsys, tmp_path):
    count = str(len(detector(JPEG)))
    zones = ["--zone", "all=0,0,1,0,1,1,0,1", "--zone", "0,.99,.01,.99,0,1", "--save", str(tmp_path)]
    assert main(["detect", f"{camera.url}/digest", f"{camera.url}/missing", "--format", "counts", *zones]) == 1
    stdout, stderr = capsys.readouterr()
    assert [row[3:] for row in csv.reader(io.StringIO(stdout))] == [
        ["count", "all_count", "zone_count"],
        [count, count, "0"],
        ["", "", ""],
    ]
    assert count != "0" and "HTTP 404" in stderr and "cret" not in stdout + stderr
    assert [path.name for path in tmp_path.iterdir()] == [f"127-0-0-1-{camera.server_port}-digest.heads.jpg"]
    assert main(["detect", camera.url, "--format", "counts", "--exclude", "0,0,1,0,1,1,0,1"]) == 0
    assert capsys.readouterr().out.endswith(",0\n")


def test_outage_is_reported_as_gap(camera, detector):
    with detector.stream(camera.url, interval=0.1) as stream:
        frames = iter(stream)
        assert next(frames).heads == detector(JPEG)
        camera.is_down = True
        wait_until(lambda: stream.reason == "HTTP 404 Not Found")
        camera.is_down = False
        wait_until(lambda: stream.status == "live")
        assert any(next(frames).gap for _ in range(2))


@requires_programs("mosquitto", "mosquitto_passwd")
def test_first_count_reaches_mqtt_while_another_camera_is_lost(camera, detector, tmp_path):
    pytest.importorskip("paho")
    cameras = [{"name": name, "source": f"{camera.url}/{name}", "interval": 600} for name in ("digest", "missing")]
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as subscriber:
        settings = {"mqtt": {"url": broker.get_url(), "topic": "site", "interval": 600}, "totals": tmp_path / "t.json"}
        service = Service(make_config({"cameras": cameras, **settings}), detector)
        expected_count = len(detector(JPEG))
        with run_in_background(service.run, service.stop):
            wait_until(lambda: subscriber.get_last_payload("site/digest/counts").get("count") == expected_count, 20)
            wait_until(lambda: subscriber.get_last_payload("site/missing/status").get("status") == "lost", 20)


def test_proxy_is_used_except_for_snapshots(camera, other_camera, monkeypatch):
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{other_camera.server_port}")
    monkeypatch.setenv("no_proxy", "")
    with HttpClient(None, 30).open_url(camera.url) as response:
        assert response.read() == JPEG
    assert (len(camera.authorizations), len(other_camera.authorizations)) == (0, 1)
    assert fetch_url(camera.url) == JPEG
    assert (len(camera.authorizations), len(other_camera.authorizations)) == (1, 1)
