"""Text and video outputs: their content, their paths and their rotation."""

import os
import resource
import shutil

import numpy as np
import pytest

from edgeheads import InputError
from edgeheads.service import Service, make_config
from edgeheads.service.sinks.rotation import FileRotator
from tests.service.support import DOOR_LINE, FULL_FRAME_ZONE, create_service, read_csv_rows, read_records, requires_rtsp
from tests.support.scenes import FakeDetector, read_video, render_crossing, run_in_background
from tests.support.servers import wait_until

pytestmark = pytest.mark.usefixtures("working_directory")


def test_all_formats_hold_consistent_results(tmp_path):
    create_service({"outputs": ["a.jsonl", "new/a.CSV", "a.txt", "a.mp4"]}).run()
    frames, rows, mot = read_records("a.jsonl", "frame"), read_csv_rows("new/a.CSV"), np.loadtxt("a.txt", delimiter=",")
    assert [frame["time"] for frame in frames] == pytest.approx(np.arange(40) / 20)
    assert frames[-1]["lines"] == {"door": {"in": 1, "out": 0}} and frames[-1]["timestamp"].endswith("+00:00")
    assert [frames[index]["zones"]["left"]["count"] for index in (10, 39)] == [2, 1]
    assert [(record["line"], record["direction"]) for record in read_records("a.jsonl", "crossing")] == [("door", "in")]
    assert [record["status"] for record in read_records("a.jsonl", "status")] == ["live", "ended"]
    heads = [[frame["frame"], head["id"], *head["xyxy"]] for frame in frames for head in frame["heads"]]
    columns = ("frame", "id", "left", "top", "right", "bottom")
    assert [[float(row[column]) for column in columns] for row in rows if row["id"]] == heads
    assert (rows[-1]["door_in"], rows[-1]["left_count"]) == ("1", "1")
    assert np.c_[mot[:, :4] - [1, 0, 1, 1], mot[:, 2:4] + mot[:, 4:6] - 1] == pytest.approx(np.array(heads), abs=0.02)
    images, duration_seconds = read_video("a.mp4")
    assert duration_seconds == 2 and images[-1][200, 158:162].max() > 200  # the line is drawn
    assert not (tmp_path / "state").exists()


def test_mot_output_is_scored_by_motmetrics():
    motmetrics = pytest.importorskip("motmetrics")
    create_service({"outputs": ["result.txt"]}).run()
    result, accumulator = motmetrics.io.loadtxt("result.txt"), motmetrics.MOTAccumulator()
    for frame_number, x in enumerate(np.linspace(80, 240, 40), 1):
        tracks = result[result.index.get_level_values("FrameId") == frame_number]
        distances = motmetrics.distances.norm2squared_matrix([(x - 12, 68), (28, 178)], tracks[["X", "Y"]].values, 9)
        accumulator.update([1, 2], tracks.index.get_level_values("Id"), distances, frame_number)
    summary = motmetrics.metrics.create().compute(accumulator, metrics=["idf1", "num_switches"])
    assert summary.idf1.item() > 0.9 and summary.num_switches.item() == 0


def test_frame_without_heads_has_one_csv_row():
    create_service({"outputs": ["a.csv"], "exclude": [FULL_FRAME_ZONE]}).run()
    assert [(row["count"], row["id"]) for row in read_csv_rows("a.csv")] == [("0", "")] * 40


def test_blur_obscures_heads_in_video():
    create_service({"outputs": ["a.mp4"], "blur": True, "lines": [], "zones": []}).run()
    head_corner = np.s_[179:182, 29:32]
    assert max(image[head_corner].mean() for image in read_video("a.mp4")[0]) < 150
    assert render_crossing()[0][head_corner].mean() > 150


def test_names_are_escaped_in_csv_cells_and_file_names(tmp_path):
    camera = {"outputs": ["out/a.csv"], "lines": [{**DOOR_LINE, "name": "+1"}]}
    create_service(*({"name": name, **camera} for name in ['=HYPERLINK("x"),\n入口', "../up"])).run()
    tables = [read_csv_rows(path) for path in (tmp_path / "out").iterdir()]
    assert {rows[0]["camera"] for rows in tables} == {'\'=HYPERLINK("x"),\\n入口', "../up"}
    assert all(rows[-1]["'+1_in"] == "1" for rows in tables)


@pytest.mark.parametrize("output", ["walk.mp4", "out/../walk.mp4", "symlink.mp4", "hardlink.mp4"])
def test_output_that_would_overwrite_input_is_rejected(tmp_path, output):
    (tmp_path / "out").mkdir()
    os.symlink("walk.mp4", "symlink.mp4")
    os.link("walk.mp4", "hardlink.mp4")
    shutil.copy("walk.mp4", "other.mp4")
    for cameras in ([{"outputs": [output]}], [{"source": "other.mp4", "outputs": [output]}, {}]):
        with pytest.raises(InputError, match="would overwrite an input"):
            create_service(*cameras)


def test_non_utf8_source_name_is_escaped_in_stdout_and_files(capsys):
    source = shutil.copy("walk.mp4", os.fsdecode(b"caf\xe9.mp4"))
    config = make_config({"cameras": [{"source": source, "outputs": ["a.csv"]}]})
    Service(config, FakeDetector(), stdout_format="csv").run()
    assert read_csv_rows("a.csv")[0]["camera"] == "caf\\udce9"
    assert capsys.readouterr().out.splitlines()[1].startswith("caf\\udce9,")


@pytest.mark.parametrize("suffix", [".csv", ".mp4"])
def test_existing_output_is_backed_up(tmp_path, caplog, suffix):
    path = tmp_path / f"a{suffix}"
    path.write_text("yesterday")
    create_service({"outputs": [path.name]}).run()
    first_content = path.read_bytes()
    create_service({"outputs": [path.name], "zones": []}).run()
    assert [(tmp_path / f"a.old{number}{suffix}").read_bytes() for number in (1, 2)] == [b"yesterday", first_content]
    assert path.read_bytes() != first_content and f"kept as a.old2{suffix}" in caplog.text


def test_symlinked_output_is_written_and_backed_up_at_its_target(tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "disk/b.csv").write_text("yesterday")
    os.symlink("disk/b.csv", "a.csv")
    create_service({"outputs": ["a.csv"]}).run()
    assert read_csv_rows("disk/b.csv") and (tmp_path / "disk/b.old1.csv").read_text() == "yesterday"


@pytest.mark.parametrize("file_name", ["a.jsonl", "a.mp4"])
def test_write_error_names_file(file_name):
    service, previous_limits = create_service({"outputs": [file_name]}), resource.getrlimit(resource.RLIMIT_FSIZE)
    create_service({}).run()  # writes Numba's cache before the limit applies
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, previous_limits[1]))
    try:
        with pytest.raises(OSError, match=file_name):
            service.run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)
    assert file_name != "a.jsonl" or 3 < len(read_records(file_name, "frame")) < 40


def test_rotation_retains_newest_parts_within_budget(tmp_path):
    path = tmp_path / "log[1].csv"
    (tmp_path / "log[1].2024.csv").write_text("not a part")
    for index in range(30):
        path.write_text(f"{index:100}")
        FileRotator(path, 1000).rotate_file()
    assert [int(part.read_text()) for part in sorted(tmp_path.glob("*.part*"))] == list(range(21, 30))
    assert (tmp_path / "log[1].2024.csv").exists()


@requires_rtsp
def test_live_outputs_rotate_without_overwriting_earlier_run(rtsp_server, tmp_path, monkeypatch):
    monkeypatch.setattr("edgeheads.service.sinks.video.MAX_PART_SECONDS", 0.5)
    (tmp_path / "a.csv").write_text("yesterday")
    service = create_service({"source": rtsp_server.get_url(), "outputs": ["a.csv", "a.mkv"]}, keep_megabytes=0.02)
    os.link("a.csv", "hardlink")  # rotation soon deletes the part itself
    with run_in_background(service.run, service.stop):
        wait_until(lambda: not (tmp_path / "a.part000002.csv").exists() and any(tmp_path.glob("a.part00001?.csv")))
    assert (tmp_path / "hardlink").read_text() == "yesterday"
    assert sum(part.stat().st_size for part in tmp_path.glob("a.*csv")) < 21_000
    assert all(read_csv_rows(part)[0]["camera"] for part in tmp_path.glob("a.part*.csv"))
    assert [bool(read_video(part)[0]) for part in tmp_path.glob("a.part*.mkv")][:1] == [True]
