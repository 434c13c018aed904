"""Real servers on loopback, for tests and benchmarks: mediamtx fed by ffmpeg, and mosquitto."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time

PASSWORD = "s3cr3t!Pw"


def find_program(program):
    return shutil.which(program, path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")


def wait_until(condition, timeout_seconds=90):
    """Poll `condition` until it is truthy, and return its value. Fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, (
            f"timed out waiting for the condition at line {condition.__code__.co_firstlineno}"
        )
        time.sleep(0.02)
    return result


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def create_certificate(stem, subject_alt_name):
    """Write a self-signed certificate and its key beside `stem`, and return their paths."""
    certificate, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=server -addext"
    command = [find_program("openssl"), *request.split(), f"subjectAltName={subject_alt_name}"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key


class Server:
    """A process that can be killed, suspended and restarted. It has started once its log contains `ready_marker`."""

    def __init__(self, command, log, ready_marker="", stdin=None):
        self.command, self.log, self.ready_marker, self.stdin = list(map(str, command)), log, ready_marker, stdin
        self.process = None

    def start(self):
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                self.command, stdin=self.stdin or subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.log.parent
            )
        wait_until(lambda: self.ready_marker in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def suspend(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Mediamtx(Server):
    """An RTSP server. Publishing is anonymous, and reading requires the user `admin` and `PASSWORD`.

    With `tls`, `get_url` is an RTSPS URL. Like a camera's, `certificate` is self-signed and does not name the address.
    """

    def __init__(self, directory, hls=False, tls=False):
        self.port, self.hls_port, self.publishers = find_free_port(), find_free_port(), {}
        settings = {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "hls": hls,
            "hlsAddress": f"127.0.0.1:{self.hls_port}",
            "hlsVariant": "mpegts",
            **dict.fromkeys(["rtmp", "webrtc", "srt", "api", "metrics", "pprof", "playback"], False),
            "readTimeout": "120s",
            "writeTimeout": "120s",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "admin", "pass": PASSWORD, "permissions": [{"action": "read"}]},
                {"user": "odd", "pass": "a#b@c", "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": None},
        }
        self.certificate, self.tls_port = None, find_free_port()
        if tls:
            self.certificate, key = create_certificate(directory / "camera", "DNS:camera.invalid")
            settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{self.tls_port}"}
            settings |= {"rtspServerCert": str(self.certificate), "rtspServerKey": str(key)}
        (directory / "mediamtx.yml").write_text(json.dumps(settings))
        super().__init__(
            [find_program("mediamtx"), directory / "mediamtx.yml"], directory / "mediamtx.log", "listener opened"
        )

    def get_url(self, path="cam", credentials=f"admin:{PASSWORD}"):
        scheme, port = ("rtsps", self.tls_port) if self.certificate else ("rtsp", self.port)
        return f"{scheme}://{credentials}@127.0.0.1:{port}/{path}"

    def publish_clip(self, clip, path="cam"):
        """Publish `clip` in a loop at its own frame rate, as a camera would."""
        return self.start_publisher(["-re", "-stream_loop", "-1", "-i", clip, "-c", "copy"], path)

    def start_publisher(self, arguments, path="cam", stdin=None, wait=True):
        if path in self.publishers:
            self.publishers[path].kill()
        log_marker = f"is publishing to path '{path}'"
        previous_count = self.log.read_text().count(log_marker)
        target = ["-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://127.0.0.1:{self.port}/{path}"]
        command = [find_program("ffmpeg"), "-v", "error", *arguments, *target]
        self.publishers[path] = Server(command, self.log.with_name(f"{path}.log"), stdin=stdin).start()
        wait_until(lambda: not wait or self.log.read_text().count(log_marker) > previous_count)
        return self.publishers[path]

    def kill(self):
        super().kill()
        for publisher in self.publishers.values():
            publisher.kill()


class Mosquitto(Server):
    """An MQTT broker for the user `admin` and `PASSWORD`. With `tls`, `certificate` is self-signed for 127.0.0.1."""

    def __init__(self, directory, tls=False):
        self.port, self.certificate = find_free_port(), directory / "broker.crt" if tls else None
        users = directory / "users"
        subprocess.run([find_program("mosquitto_passwd"), "-c", "-b", users, "admin", PASSWORD], check=True)
        # Without `user root`, a broker started by root drops to a user who cannot read the directory.
        lines = ["user root", f"listener {self.port} 127.0.0.1", f"password_file {users}", "log_type all"]
        if tls:
            create_certificate(directory / "broker", "IP:127.0.0.1")
            lines += [f"certfile {self.certificate}", f"keyfile {directory / 'broker.key'}"]
        # Client sessions persist across a graceful restart, as in production.
        lines += ["persistence true", f"persistence_location {directory}/"]
        (directory / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        super().__init__(
            [find_program("mosquitto"), "-c", directory / "mosquitto.conf"], directory / "mosquitto.log", " running"
        )

    def get_url(self, credentials=f"admin:{PASSWORD}"):
        return f"mqtt{'s' * bool(self.certificate)}://{credentials}@127.0.0.1:{self.port}"

    def stop(self):
        self.process.terminate()
        self.process.wait()


class Subscriber:
    """Records every message. Its session is persistent, so the broker queues messages while it is disconnected."""

    def __init__(self, broker):
        from paho.mqtt.client import CallbackAPIVersion, Client

        self.messages, subscribed = [], []
        self.client = client = Client(CallbackAPIVersion.VERSION2, f"test-{id(self)}", clean_session=False)
        client.username_pw_set("admin", PASSWORD)
        if broker.certificate:
            client.tls_set(str(broker.certificate))
        client.reconnect_delay_set(1, 1)
        client.on_connect = lambda *_: client.subscribe("#", qos=1)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.on_message = lambda _, __, message: self.messages.append((message.topic, message.payload.decode()))
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        wait_until(lambda: subscribed)

    def get_payloads(self, topic):
        payloads = [payload for name, payload in list(self.messages) if name == topic]
        return [json.loads(payload) if payload[0] == "{" else payload for payload in payloads]

    def get_last_payload(self, topic):
        return (self.get_payloads(topic) or [{}])[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()
