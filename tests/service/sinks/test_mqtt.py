"""The MQTT sink, against a real broker."""

from contextlib import contextmanager

import pytest

from edgeheads import EdgeheadsError, InputError
from edgeheads.counting.snapshots import LineSnapshot
from edgeheads.service import Service, make_config
from edgeheads.service.config import MqttConfig
from edgeheads.service.events import Counts, CountsEvent, CrossingEvent, StatusEvent
from edgeheads.service.sinks import mqtt
from edgeheads.structures.frame import get_utc_now
from tests.support.scenes import FakeDetector, encode_video, render_round_trip, requires_programs, run_in_background
from tests.support.servers import PASSWORD, Mediamtx, Mosquitto, Subscriber, wait_until

pytest.importorskip("paho")
pytestmark = requires_programs("mosquitto", "mosquitto_passwd")


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


def create_crossing_event(track_id):
    return CrossingEvent("a", get_utc_now(), 0, 0.0, LineSnapshot("door", (), 0, 0), "in", track_id)


@contextmanager
def open_sink(url, **settings):
    sink = mqtt.MqttSink(MqttConfig(url=url, topic="site", **settings))
    sink.start()
    try:
        yield sink
    finally:
        sink.close()


@pytest.fixture(autouse=True)
def extend_flush_timeout(monkeypatch):
    monkeypatch.setattr(mqtt, "FLUSH_TIMEOUT_SECONDS", 60)


@requires_programs("mediamtx", "ffmpeg")
def test_camera_is_published_with_null_counts_during_outage(broker, tmp_path):
    with Mediamtx(tmp_path) as server, Subscriber(broker) as subscriber:
        feed = server.publish_clip(encode_video(tmp_path / "round_trip.mp4", render_round_trip()))
        camera = {
            "name": "hall",
            "source": server.get_url(),
            "lines": [{"points": [(0.5, 0), (0.5, 1)]}],
            "zones": [{"points": [(0, 0), (1, 0), (1, 1), (0, 1)]}],
        }
        settings = {"mqtt": {"url": broker.get_url(), "topic": "site", "interval": 0.1}, "totals": tmp_path / "t.json"}
        service = Service(make_config({"cameras": [camera], **settings}), FakeDetector())
        with run_in_background(service.run, service.stop):
            wait_until(
                lambda: (
                    subscriber.get_payloads("site/hall/crossing")
                    and subscriber.get_last_payload("site/hall/counts").get("count") == 2
                )
            )
            assert subscriber.get_last_payload("site/service") == "online"
            feed.kill()
            wait_until(
                lambda: (
                    subscriber.get_last_payload("site/hall/status")["status"]
                    == subscriber.get_last_payload("site/hall/counts")["status"]
                    == "lost"
                )
            )
            counts = subscriber.get_last_payload("site/hall/counts")
        wait_until(lambda: subscriber.get_last_payload("site/service") == "offline")
    assert counts["count"] is counts["zones"]["zone"]["count"] is None
    assert sum(counts["lines"]["line"].values()) == len(subscriber.get_payloads("site/hall/crossing")) > 0
    assert subscriber.get_last_payload("site/hall/status")["status"] == "ended"
    assert PASSWORD not in str(subscriber.messages)


@pytest.mark.parametrize("outage", ["restarted", "stalled", "down at startup"])
def test_broker_outage_loses_no_crossing(broker, outage, monkeypatch, caplog):
    monkeypatch.setattr(mqtt, "KEEPALIVE_SECONDS", 1 if outage == "stalled" else 10)
    with Subscriber(broker) as subscriber:
        if outage == "down at startup":
            broker.stop()
        with open_sink(broker.get_url()) as sink:
            if outage != "down at startup":
                wait_until(lambda: subscriber.get_payloads("site/service"))
                broker.suspend() if outage == "stalled" else broker.stop()
            for index in range(100):
                sink.handle_event(create_crossing_event(index))
                sink.handle_event(CountsEvent("a", get_utc_now(), "live", Counts(index, (), ())))
            wait_until(lambda: "messages will be queued" in caplog.text)
            broker.resume() if outage == "stalled" else broker.start()
        wait_until(
            lambda: (
                subscriber.get_last_payload("site/service") == "offline"
                and subscriber.get_last_payload("site/a/crossing").get("id") == 99
            )
        )
        wait_until(lambda: subscriber.get_last_payload("site/a/counts").get("count") == 99)
    assert list(dict.fromkeys(message["id"] for message in subscriber.get_payloads("site/a/crossing"))) == list(
        range(100)
    )
    assert PASSWORD not in caplog.text


def test_retained_messages_are_republished_after_broker_restart(broker):
    with open_sink(broker.get_url()) as sink:
        sink.handle_event(StatusEvent("a", get_utc_now(), "live", ""))
        wait_until(lambda: "site/a/status" in broker.log.read_text())
        broker.kill()
        broker.start()
        with Subscriber(broker) as subscriber:
            assert wait_until(lambda: subscriber.get_last_payload("site/a/status"))["status"] == "live"


def test_full_queue_drops_oldest_crossings(broker, caplog):
    with Subscriber(broker) as subscriber:
        broker.stop()
        with open_sink(broker.get_url(), queue=5) as sink:
            for index in range(1000):
                sink.handle_event(create_crossing_event(index))
            broker.start()
        wait_until(lambda: subscriber.get_last_payload("site/a/crossing").get("id") == 999)
    assert {message["id"] for message in subscriber.get_payloads("site/a/crossing")} == set(range(995, 1000))
    assert sink.dropped_count == 995 and caplog.text.count("queue is full") == 1


def test_camera_name_is_escaped_to_one_topic_level(broker):
    with Subscriber(broker) as subscriber, open_sink(broker.get_url()) as sink:
        sink.handle_event(StatusEvent("a/+#%\n入口\udce9", get_utc_now(), "live", ""))
        assert wait_until(lambda: subscriber.get_last_payload("site/a%2F%2B%23%25%0A入口%ED%B3%A9/status"))[
            "camera"
        ].startswith("a/+#")


def test_wrong_password_is_reported(broker, monkeypatch, caplog):
    monkeypatch.setattr(mqtt, "FLUSH_TIMEOUT_SECONDS", 0.1)
    expected_error = pytest.raises(EdgeheadsError, match=r"^mqtt://\*\*\*@.*not delivered.*Not authorized")
    with expected_error, open_sink(broker.get_url("admin:wrong")):
        wait_until(lambda: "rejected the connection" in caplog.text)


@requires_programs("openssl")
def test_tls_verifies_broker_certificate(tmp_path, monkeypatch, caplog):
    with Mosquitto(tmp_path, tls=True) as broker, Subscriber(broker) as subscriber:
        url, credentials = f"mqtts://127.0.0.1:{broker.port}", {"username": "admin", "password": PASSWORD}
        with open_sink(url, ca_file=broker.certificate, **credentials):
            wait_until(lambda: subscriber.get_last_payload("site/service") == "online")
        monkeypatch.setattr(mqtt, "FLUSH_TIMEOUT_SECONDS", 0.1)
        with pytest.raises(EdgeheadsError, match="certificate verify failed"), open_sink(url, **credentials):
            wait_until(lambda: "certificate" in caplog.text)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "admin:hunter2@127.0.0.1"}, "mqtt://HOST"),
        ({"url": "http://admin:hunter2@127.0.0.1:1"}, "mqtt://HOST"),
        ({"url": "mqtt://127.0.0.1", "topic": "a/#"}, "must not"),
        ({"url": "mqtt://127.0.0.1", "password": "hunter2"}, "needs a username"),
        ({"url": "mqtt://127.0.0.1", "ca_file": "ca.crt"}, "only mqtts"),
        ({"url": "mqtts://127.0.0.1", "ca_file": "absent.crt"}, "absent.crt: .*No such file"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message) as exception_info:
        mqtt.MqttSink(MqttConfig(**settings))
    assert "hunter2" not in str(exception_info.value)
