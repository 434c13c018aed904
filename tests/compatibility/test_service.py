"""Released config files and totals files load, and MQTT keeps its topics and payloads."""

import hashlib
import json
import shutil

import pytest

from edgeheads.service import load_config
from tests.compatibility import scenarios
from tests.compatibility.scenarios import FIXTURES
from tests.compatibility.schema import assert_same_format, read_records
from tests.support.scenes import requires_programs
from tests.support.servers import Mosquitto, Subscriber


def get_default_totals_name(port):
    """Return the released name: a hash of each camera's redacted source and line positions."""
    cameras = [[f"http://***@127.0.0.1:{port}/front.mjpg", [[[0.5, 0.0], [0.5, 1.0]]]]]
    return f"totals-{hashlib.sha256(json.dumps(cameras).encode()).hexdigest()[:12]}.json"


def assert_totals_resumed(records, saved_totals):
    """Assert that the first crossing of the line `door` continues from `saved_totals`."""
    crossing = next(record for record in records if record["type"] == "crossing" and record["line"] == "door")
    saved = saved_totals["cameras"][crossing["camera"]]["door"]
    assert saved["in"] + saved["out"] > 0
    expected = {**saved, crossing["direction"]: saved[crossing["direction"]] + 1}
    assert {"in": crossing["in"], "out": crossing["out"]} == expected


def test_example_config_loads(tmp_path):
    assert len(load_config(shutil.copy(FIXTURES / "example-site.toml", tmp_path)).cameras) == 2


def test_default_totals_file_and_camera_name_resume(tmp_path):
    defaults = json.loads((FIXTURES / "defaults.json").read_text())
    assert get_default_totals_name(defaults["port"]) == defaults["totals_file"]
    (tmp_path / "state/edgeheads").mkdir(parents=True)
    with scenarios.serve_camera() as port:
        camera_name = defaults["camera"].replace(str(defaults["port"]), str(port))
        totals_text = (FIXTURES / "default.totals.json").read_text().replace(defaults["camera"], camera_name)
        (tmp_path / "state/edgeheads" / get_default_totals_name(port)).write_text(totals_text)
        records = scenarios.track_without_config(tmp_path, port)
    assert_totals_resumed(records, json.loads(totals_text))


@requires_programs("mosquitto", "mosquitto_passwd")
def test_config_resumes_totals_and_publishes_released_messages(tmp_path):
    pytest.importorskip("paho")
    shutil.copy(FIXTURES / "site.totals.json", tmp_path)
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as subscriber:
        records, messages = scenarios.track_with_config(tmp_path, broker, subscriber)
    assert_totals_resumed(records, json.loads((FIXTURES / "site.totals.json").read_text()))
    assert_same_format(messages, read_records(FIXTURES / "mqtt.jsonl"))
    service_states = [message["payload"] for message in messages if message["topic"] == "edgeheads/HOST/service"]
    assert service_states == ["online", "offline"]
    assert (tmp_path / "hall.csv").exists()
