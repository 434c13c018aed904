"""`edgeheads track`, with the bundled model on real footage."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from io import TextIOWrapper
from pathlib import Path

import pytest

from edgeheads.cli.main import main
from tests.support.scenes import encode_video, read_video, requires_programs
from tests.support.servers import PASSWORD, Mediamtx, Mosquitto, Subscriber, find_free_port, wait_until

ROOT = Path(__file__).parents[2]
CLIP = str(ROOT / "samples/pedestrians.mp4")
TRACK_COMMAND = [sys.executable, "-m", "edgeheads", "track"]
LINE_OPTION = ["--line", "door=0.5,0,0.5,1"]


def assert_ground_truth_counts(text):
    """Four people cross the middle rightward, and three leftward."""
    assert re.findall(r"(\d+) in, (\d+) out", text)[-1] == ("4", "3")


def test_sample_clip_has_exact_counts_and_annotated_video(tmp_path, capsys):
    assert main(["track", CLIP, *LINE_OPTION, "--zone", "(0,0) (1,0) (1,1)", "--save", str(tmp_path / "out.mp4")]) == 0
    stdout = capsys.readouterr().out
    assert stdout.startswith("pedestrians: 115 frames (11.5 s)") and "zone: " in stdout
    assert_ground_truth_counts(stdout)
    assert read_video(tmp_path / "out.mp4")[1] == 11.5


def test_jsonl_format_prints_only_records_for_two_sources(tmp_path, capsys):
    camera = f"[[cameras]]\nsource = {json.dumps(CLIP)}\ndetect_every = 2\n"
    (tmp_path / "site.toml").write_text(camera * 2)
    assert main(["track", "--config", str(tmp_path / "site.toml"), "--format", "jsonl"]) == 0
    records = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    first_heads, second_heads = (
        [record.get("heads") for record in records if record["camera"] == name]
        for name in ("pedestrians", "pedestrians-2")
    )
    assert first_heads == second_heads and len(first_heads) == 115 + 2 and any(first_heads)


@pytest.mark.parametrize("setting", ["size = 7", "conf = 50", 'backend = "tpu"', 'precision = "int4"', 'model = "x"'])
def test_invalid_detector_setting_names_config_file(tmp_path, capsys, setting):
    (tmp_path / "site.toml").write_text(f"[detector]\n{setting}\n[[cameras]]\nsource = {json.dumps(CLIP)}")
    assert main(["track", "--config", str(tmp_path / "site.toml")]) == 1
    assert "site.toml: detector: " in capsys.readouterr().err


def test_camera_loop_example_has_exact_counts():
    assert_ground_truth_counts(
        subprocess.check_output([sys.executable, ROOT / "examples/camera_loop.py", CLIP], text=True)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a source"),
        (["absent.mp4"], "absent.mp4: no such file"),
        ([CLIP, "--line", "0.5,0,0.5"], "pairs of numbers"),
        ([CLIP, "--line", "384,0,384,576"], "fractions"),
        ([CLIP, "--zone", "0,0,1,1"], "three or more"),
        ([CLIP, "--save", "out.xls"], "ends in one of"),
        ([CLIP, "--save", CLIP], "overwrite an input"),
        ([CLIP, "--blur"], "blur needs a video"),
        ([CLIP, CLIP, "--format", "csv"], "one camera"),
        ([CLIP, "--config", "site.toml"], "--config holds"),
        (["--config", "site.toml", "--model", "nano"], "--config holds"),
        ([CLIP, "--zone", "0,0,1,0,0,1,1,1"], "in order"),
        (["--config", "absent.toml"], "absent.toml: No such file"),
        ([f"rtsp://admin:{PASSWORD}@127.0.0.1:{find_free_port()}/cam"], "Connection refused"),
        (["/dev/v4l/by-id/unplugged"], "no such camera"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_arguments_give_one_error_line(capfd, arguments, message):
    assert main(["track", *arguments]) == 1
    stdout, stderr = capfd.readouterr()
    assert stdout == "" and [message in line for line in stderr.splitlines() if line.startswith("error")] == [True]
    assert PASSWORD not in stderr and "Traceback" not in stderr


def test_write_error_names_standard_output(monkeypatch, capsys):
    with open("/dev/full", "wb", buffering=0) as full_device:
        monkeypatch.setattr(sys, "stdout", TextIOWrapper(full_device))
        assert main(["track", CLIP, "--format", "mot", "--no-temporal"]) == 1
    assert capsys.readouterr().err.splitlines()[-1] == "error: standard output: No space left on device"


@pytest.mark.parametrize(("interruption", "exit_status"), [("closed pipe", 1), ("SIGTERM", 128 + signal.SIGTERM)])
def test_interrupted_recording_exits_nonzero_and_leaves_readable_video(tmp_path, interruption, exit_status):
    # The output far exceeds the pipe's capacity, so the run cannot finish before it is interrupted.
    zones = [f"--zone={index:0200}=0,0,1,0,1,1" for index in range(20)]
    command = [*TRACK_COMMAND, CLIP, *zones, "--no-temporal", "--format", "jsonl", "--save", tmp_path / "a.mp4"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert [json.loads(process.stdout.readline())["type"] for _ in range(3)] == ["status", "frame", "frame"]
        if interruption == "SIGTERM":
            process.terminate()
            process.stdout.read()
        process.stdout.close()
        stderr = process.stderr.read()
    assert process.returncode == exit_status and "error" not in stderr.lower()
    assert read_video(tmp_path / "a.mp4")[0]


@pytest.fixture
def camera_url(tmp_path):
    with Mediamtx(tmp_path) as server:
        server.publish_clip(encode_video(tmp_path / "clip.mp4", read_video(CLIP)[0], fps=15))
        yield server.get_url()


@requires_programs("mediamtx", "ffmpeg")
def test_terminal_shows_status_line_and_sigint_closes_outputs(camera_url, tmp_path):
    controller_fd, terminal_fd = pty.openpty()
    command = [*TRACK_COMMAND, camera_url, "--zone", "[bold]z=0,0,1,0,1,1", "--save", "a.mp4", "--save", "a.jsonl"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    process = subprocess.Popen(
        command, cwd=tmp_path, env=environment, stdout=terminal_fd, stderr=terminal_fd,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )  # fmt: skip
    os.close(terminal_fd)
    terminal_output = b""
    try:
        while not re.search(rb"\[bold\]z: \d+ inside \| \d+ fps", terminal_output):
            terminal_output += os.read(controller_fd, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):  # a read raises EIO once the process has closed the terminal
            while data := os.read(controller_fd, 4096):
                terminal_output += data
        assert process.wait() == 0
    finally:
        process.kill()
        os.close(controller_fd)
    records = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert records[-1]["status"] == "ended" and PASSWORD.encode() not in terminal_output
    assert read_video(tmp_path / "a.mp4")[1] == pytest.approx(records[-2]["time"] - records[1]["time"], abs=0.15)


@requires_programs("mediamtx", "ffmpeg", "mosquitto")
def test_killed_service_goes_offline_and_resumes_totals(camera_url, tmp_path):
    pytest.importorskip("paho")
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as subscriber:
        (tmp_path / "site.toml").write_text(
            f'mqtt = {{ url = "{broker.get_url()}", topic = "site" }}\n'
            f'[[cameras]]\nname = "a"\nsource = "{camera_url}"\nlines = [{{ points = [[0.5, 0], [0.5, 1]] }}]'
        )
        for _ in range(2):
            previous_count = len(subscriber.get_payloads("site/a/crossing"))
            process = subprocess.Popen([*TRACK_COMMAND, "--config", tmp_path / "site.toml"])
            try:
                wait_until(
                    lambda previous_count=previous_count: (
                        len(subscriber.get_payloads("site/a/crossing")) > previous_count
                    ),
                    300,
                )
            finally:
                process.kill()
                process.wait()
            wait_until(lambda: subscriber.get_last_payload("site/service") == "offline")
    totals = [crossing["in"] + crossing["out"] for crossing in subscriber.get_payloads("site/a/crossing")]
    assert totals == sorted(totals) and totals[previous_count] > totals[previous_count - 1]


def test_yolo_option_writes_dataset_and_rejects_blur(tmp_path, capsys):
    arguments = ["track", CLIP, "--detect-every", "5", "--yolo", str(tmp_path / "labels")]
    assert main([*arguments, "--blur"]) == 1 and "unblurred" in capsys.readouterr().err
    assert main(arguments) == 0
    assert len(list(tmp_path.glob("labels/images/*.jpg"))) >= 15
    assert any(path.read_text().startswith("0 ") for path in tmp_path.glob("labels/labels/*.txt"))
