"""Builders, readers and a fake sink for the service tests."""

import csv
import json
import threading
from pathlib import Path

from edgeheads.service import Service, make_config
from edgeheads.service.events import Event
from tests.support.scenes import FakeDetector, requires_programs

requires_rtsp = requires_programs("mediamtx", "ffmpeg")
DOOR_LINE = {"name": "door", "points": [(0.5, 0), (0.5, 1)]}
LEFT_ZONE = {"name": "left", "points": [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]}
FULL_FRAME_ZONE = {"points": [(0, 0), (1, 0), (1, 1), (0, 1)]}


def create_service(*cameras, **settings):
    """Each camera defaults to `walk.mp4`, with one line and one zone."""
    cameras = [{"source": "walk.mp4", "lines": [DOOR_LINE], "zones": [LEFT_ZONE], **camera} for camera in cameras]
    return Service(make_config({"cameras": cameras, **settings}), FakeDetector())


def read_records(path, record_type):
    return [record for record in map(json.loads, Path(path).read_text().splitlines()) if record["type"] == record_type]


def read_csv_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


class FakeSink:
    """Records events. With `blocked`, `handle_event` waits until `unblocked` is set. With `error`, it then raises."""

    name = "fake sink"

    def __init__(self, event_types=(Event,), blocked=False, error=None):
        self.event_types, self.error, self.events = event_types, error, []
        self.entered, self.unblocked = threading.Event(), threading.Event()
        if not blocked:
            self.unblocked.set()

    def handle_event(self, event):
        self.entered.set()
        assert self.unblocked.wait(300), "the sink was never unblocked"
        if self.error:
            raise self.error
        self.events.append(event)

    def close(self):
        pass

    def get_events(self, event_type):
        return [event for event in list(self.events) if isinstance(event, event_type)]
