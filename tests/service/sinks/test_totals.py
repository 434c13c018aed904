"""Saving and resuming line totals."""

import json
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from edgeheads import InputError
from edgeheads.service.sinks.totals import TotalsStore
from tests.service.support import create_service, requires_rtsp
from tests.support.scenes import render_crossing, run_in_background, serve_http, write_video
from tests.support.servers import PASSWORD, wait_until

# Waits for a line on standard input, then checks after each save that no other process has reverted it.
WRITER_SCRIPT = """
import sys
from pathlib import Path
from edgeheads.service.sinks.totals import TotalsStore

store, camera = TotalsStore(Path(sys.argv[1])), sys.argv[2]
store.save(camera, {"door": (0, 0)})
print(flush=True)
input()
for count in range(1, 101):
    assert store.load(camera) == {"door": (count - 1, 0)}
    store.save(camera, {"door": (count, 0)})
"""


@requires_rtsp
def test_totals_are_saved_at_each_crossing_and_resumed(working_directory, rtsp_server, tmp_path):
    service, output_path = (
        create_service({"source": rtsp_server.get_url(), "outputs": ["a.jsonl"]}),
        tmp_path / "a.jsonl",
    )
    with run_in_background(service.run, service.stop):
        wait_until(lambda: output_path.exists() and '"direction":"in"' in output_path.read_text())
        (totals_path,) = tmp_path.glob("state/edgeheads/*.json")
        assert json.loads(totals_path.read_text())["cameras"][service.cameras[0].name]["door"]["in"] >= 1
    line = service.cameras[0].lines[0]
    resumed_line = create_service({"source": rtsp_server.get_url()}).cameras[0].lines[0]
    assert (resumed_line.in_count, resumed_line.out_count) == (line.in_count, line.out_count)
    moved = create_service({"source": rtsp_server.get_url(), "lines": [{"name": "door", "points": [(0, 0), (1, 1)]}]})
    assert moved.cameras[0].lines[0].in_count == 0
    assert PASSWORD not in totals_path.read_text() + output_path.read_text()


def test_save_keeps_other_cameras_and_lines(tmp_path):
    path, non_utf8_name = tmp_path / "new/totals.json", "caf\udce9"
    TotalsStore(path).save("front", {"door": (7, 1)})
    TotalsStore(path).save(non_utf8_name, {"door": (2, 3)})
    TotalsStore(path).save("front", {"side": (4, 5)})
    assert json.loads(path.read_text())["cameras"] == {
        "front": {"door": {"in": 7, "out": 1}, "side": {"in": 4, "out": 5}},
        non_utf8_name: {"door": {"in": 2, "out": 3}},
    }


def test_concurrent_processes_do_not_revert_each_others_totals(tmp_path):
    path, cameras = tmp_path / "totals.json", ("front", "back")
    command, pipes = [sys.executable, "-c", WRITER_SCRIPT, path], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([*command, "front"], **pipes) as first,
        subprocess.Popen([*command, "back"], **pipes) as second,
    ):
        for process in (first, second):
            process.stdout.readline()
        for process in (first, second):
            process.stdin.write(b"\n")
            process.stdin.flush()
        assert (first.wait(), second.wait()) == (0, 0)
    assert [TotalsStore(path).load(camera) for camera in cameras] == [{"door": (100, 0)}] * 2


def test_http_recording_starts_from_zero_and_saves_no_totals(working_directory, tmp_path):
    content = '{"format_version": 1, "cameras": {"a": {"door": {"in": 7, "out": 7}}}}'
    (tmp_path / "totals.json").write_text(content)
    write_video(tmp_path / "walk.mkv", render_crossing())
    with serve_http(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as address:
        service = create_service({"name": "a", "source": f"http://{address}/walk.mkv"}, totals="totals.json")
        service.run()
    (camera,) = service.cameras
    assert camera.snapshot.is_recording and (camera.lines[0].in_count, camera.lines[0].out_count) == (1, 0)
    assert (tmp_path / "totals.json").read_text() == content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "Expecting"),
        ("[]", "JSON object"),
        ('{"format_version": 2}', "newer"),
        ('{"format_version": 1, "cameras": {"a": {"door": {"in": 7}}}}', "cameras.a.door.out"),
    ],
)
def test_invalid_totals_are_rejected_and_left_intact(tmp_path, content, cause):
    path = tmp_path / "totals.json"
    path.write_text(content)
    with pytest.raises(InputError, match=rf"totals\.json: .*{cause}"):
        create_service({"source": "rtsp://127.0.0.1:1/cam"}, totals=path)
    assert path.read_text() == content
