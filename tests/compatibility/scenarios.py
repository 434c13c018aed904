"""Runs of the command that produce every machine-readable output, through released interfaces only.

`record.py` runs them with a release to write its fixtures, and the tests run them with the working tree.
"""

import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np

from tests.support.servers import Server, wait_until

FIXTURES = Path(__file__).parent / "v0.1.0"
MODEL = FIXTURES / "model"
MODEL_OPTIONS = ["--model", MODEL, "--backend", "cpu", "--precision", "fp32", "--threads", "1"]
SUBCOMMANDS = ("detect", "track", "train", "eval", "anchors", "export", "bench", "doctor")
IMAGE_SIDE = 128
_BACKGROUND = cv2.resize(np.uint8(np.arange(16 * 16 * 3).reshape(16, 16, 3) ** 2 % 83), (IMAGE_SIDE, IMAGE_SIDE))

# The subcommand's arguments, and the fixture name of its standard output. Other outputs are named by the arguments.
COMMANDS = {
    "detect.jsonl": ["detect", "dataset", "--format", "jsonl", "--coco", "detect-coco.json", *MODEL_OPTIONS],
    "detect.csv": ["detect", "dataset", "--format", "csv", "--yolo", "yolo", *MODEL_OPTIONS],
    "eval.jsonl": ["eval", "dataset", "--json", "--results", "eval-results.json", *MODEL_OPTIONS],
    "anchors.json": ["anchors", "dataset", "--k", "2", "--json"],
    "bench.jsonl": ["bench", "dataset/1.png", "--seconds", "0", "--json", *MODEL_OPTIONS],
    "doctor.jsonl": ["doctor", "--json"],
    "track.jsonl": [
        *["track", "frames", "--fps", "7", "--line", "door=0.5,0,0.5,1", "--zone", "queue=0,0,0.5,0,0.5,1,0,1"],
        *["--format", "jsonl", "--save", "track.csv", "--save", "track-mot.txt", *MODEL_OPTIONS],
    ],
}
OUTPUT_FILES = (*COMMANDS, "detect-coco.json", "detect-yolo.txt", "eval-results.json", "track.csv", "track-mot.txt")


def render_image(*discs):
    """Return a BGR image with bright (x, y, radius) discs, which the fixture model detects as heads."""
    image = _BACKGROUND.copy()
    for x, y, radius in discs:
        cv2.circle(image, (x, y), radius, (230, 230, 230), -1)
        cv2.circle(image, (x, y), radius // 3, (170, 170, 170), -1)  # texture for the optical flow
    return image


def render_clip():
    """Return frames in which one disc crosses the center line in both directions, after one empty frame."""
    path = [*range(24, 104, 5), *range(104, 23, -5)]
    return [render_image(), *(render_image((x, 60, 12)) for x in [24] * 4 + path)]


def write_dataset(directory, image_count=12):
    """Write a YOLO dataset. Image 0 is empty, and each other image has two discs."""
    directory.mkdir()
    for index in range(image_count):
        discs = [(20 + index * 7 % 23, 20 + index * 29 % 88, 8 + index % 9)]
        discs.append((80 + index * 11 % 29, 20 + index * 53 % 88, 8 + index * 5 % 7))
        discs = discs if index else []
        cv2.imwrite(str(directory / f"{index}.png"), render_image(*discs))
        rows = [np.array([x + 0.5, y + 0.5, 2 * radius + 1, 2 * radius + 1]) / IMAGE_SIDE for x, y, radius in discs]
        (directory / f"{index}.txt").write_text("".join(f"0 {' '.join(map(str, row))}\n" for row in rows))
    return directory


def run_command(directory, *arguments, exit_codes=(0,)):
    """Run `python -m edgeheads` in `directory`, and return its standard output."""
    command = [sys.executable, "-m", "edgeheads", *map(str, arguments)]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=600)
    assert result.returncode in exit_codes, result.stderr
    return result.stdout


def write_outputs(directory):
    """Write each of `OUTPUT_FILES` to `directory`."""
    write_dataset(directory / "dataset")
    (directory / "frames").mkdir()
    for index, image in enumerate(render_clip()):
        cv2.imwrite(str(directory / f"frames/{index}.png"), image)
    for name, arguments in COMMANDS.items():
        exit_codes = (0, 1) if arguments[0] == "doctor" else (0,)  # the result of doctor depends on the host
        (directory / name).write_text(run_command(directory, *arguments, exit_codes=exit_codes))
    label_files = sorted((directory / "yolo").rglob("[0-9]*.txt"))
    (directory / "detect-yolo.txt").write_text("".join(path.read_text() for path in label_files))


def read_flags(subcommand):
    """Return each flag in the help text, with its choices, "VALUE" for any other argument, or None for a switch."""
    flags = {}
    for usage in re.findall(r"^  (-\S+(?: \S+)*)", run_command(None, *filter(None, [subcommand]), "--help"), re.M):
        words = usage.replace(",", " ").split()
        argument = next((word for word in words if word[0] not in "-/"), None)
        if argument:
            argument = argument.strip("<>[]").split("|") if "|" in argument else "VALUE"
        flags |= dict.fromkeys((word for word in words if word[0] == "-"), argument)
    return flags


@contextmanager
def serve_camera():
    """Serve `render_clip` in a loop as a live Motion JPEG camera on loopback, and yield the port."""
    jpegs, stopped = [cv2.imencode(".jpg", image)[1].tobytes() for image in render_clip()[1:]], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(ConnectionError):
                while not stopped.is_set():
                    for jpeg in jpegs:
                        header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                        self.wfile.write(header.encode() + jpeg + b"\r\n")
                        stopped.wait(0.05)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            stopped.set()
            server.shutdown()


def track_until_crossing(directory, *arguments, condition=lambda: True):
    """Run `track` on a live camera until it reports a crossing and `condition` holds, and return its records."""
    state_variable = f"XDG_STATE_HOME={directory / 'state'}"
    command = ["env", state_variable, sys.executable, "-m", "edgeheads", "track", *arguments, "--format", "jsonl"]
    log_path = directory / "track.log"
    with Server(command, log_path) as track:
        wait_until(lambda: track.process.poll() is not None or ('"crossing"' in log_path.read_text() and condition()))
        track.process.send_signal(signal.SIGTERM)
        assert track.process.wait(90) == 0, log_path.read_text()
    return [json.loads(line) for line in log_path.read_text().splitlines() if line.startswith("{")]


def track_without_config(directory, port):
    """Count on the camera at `port` with the default camera name and totals file, and return the records."""
    source = f"http://viewer:secret@127.0.0.1:{port}/front.mjpg"
    return track_until_crossing(directory, source, "--line", "door=0.5,0,0.5,1", *MODEL_OPTIONS)


def track_with_config(directory, broker, subscriber):
    """Count with the fixture config, and return the records and the MQTT messages, with the host name as HOST."""
    shutil.copytree(MODEL, directory / "model")
    with serve_camera() as port:
        config = (FIXTURES / "site.toml").read_text().replace(":8080", f":{port}").replace(":1883", f":{broker.port}")
        (directory / "site.toml").write_text(config)

        def has_counts():
            counts = [json.loads(payload) for topic, payload in list(subscriber.messages) if topic.endswith("/counts")]
            return any(payload["count"] is not None for payload in counts)

        records = track_until_crossing(directory, "--config", "site.toml", condition=has_counts)
    wait_until(lambda: any(payload == "offline" for _, payload in subscriber.messages))
    messages = [
        {
            "topic": topic.replace(f"/{socket.gethostname()}/", "/HOST/", 1),
            "payload": json.loads(payload) if payload[0] == "{" else payload,
        }
        for topic, payload in subscriber.messages
    ]
    return records, messages
