"""Events as text: the JSON payloads that JSON Lines and MQTT have in common, and the rows of CSV and MOT files."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from edgeheads.service.events import Counts, CountsEvent, CrossingEvent, Event, FrameEvent, StatusEvent
from edgeheads.structures.detections import Detections
from edgeheads.utils.text import escape_csv_cell, format_csv_rows, round_boxes_and_scores

EVENT_NAMES: dict[type[Event], str] = {
    FrameEvent: "frame",
    CrossingEvent: "crossing",
    CountsEvent: "counts",
    StatusEvent: "status",
}
"""The `type` of a JSON Lines record, and the last level of an MQTT topic."""


def build_payload(event: Event) -> dict[str, Any]:
    """Return the JSON object of an event whose type is in `EVENT_NAMES`. Its keys are a stable format."""
    fields: dict[str, Any]
    match event:
        case FrameEvent(frame=frame):
            fields = {"frame": frame.index, "time": round(frame.time, 3), "gap": round(frame.gap, 3)}
            fields |= _build_counts_payload(event.counts)
            fields["heads"] = [
                {"id": track_id, "xyxy": box, "score": score, "detected": detected}
                for track_id, box, score, detected in _iterate_heads(frame.heads)
            ]
        case CrossingEvent(line=line):
            fields = {"frame": event.frame_index, "time": round(event.time, 3), "line": line.name}
            fields |= {"direction": event.direction, "id": event.track_id, "in": line.in_count, "out": line.out_count}
        case CountsEvent():
            fields = {"status": event.status, **_build_counts_payload(event.counts)}
        case StatusEvent():
            fields = {"status": event.status, "reason": event.reason}
        case _:
            raise TypeError(f"event must be of a type in EVENT_NAMES, not {type(event).__name__}")
    return {"camera": event.camera, "timestamp": _format_timestamp(event), **fields}


class Serializer:
    """Formats the events of `event_types` as complete lines of text."""

    event_types: tuple[type[Event], ...] = (FrameEvent,)

    def format_header(self, counts: Counts) -> str:
        """Return the text that starts a file for these counters."""
        return ""

    def format_event(self, event: Event) -> str:
        """Return zero or more lines, each with its newline."""
        raise NotImplementedError


class JsonLinesSerializer(Serializer):
    """One record per frame, crossing and status change."""

    event_types = (FrameEvent, CrossingEvent, StatusEvent)

    def format_event(self, event: Event) -> str:
        return json.dumps({"type": EVENT_NAMES[type(event)], **build_payload(event)}, separators=(",", ":")) + "\n"


class CsvSerializer(Serializer):
    """One row per head, with its frame's counts. A frame without heads has one row, unlike an outage."""

    _FRAME_COLUMNS = ("camera", "timestamp", "frame", "time", "gap", "count")
    _HEAD_COLUMNS = ("id", "left", "top", "right", "bottom", "score", "detected")

    def format_header(self, counts: Counts) -> str:
        counter_columns = [f"{line.name}_{direction}" for line in counts.lines for direction in ("in", "out")]
        counter_columns += [f"{zone.name}_count" for zone in counts.zones]
        return format_csv_rows([[*self._FRAME_COLUMNS, *map(escape_csv_cell, counter_columns), *self._HEAD_COLUMNS]])

    def format_event(self, event: Event) -> str:
        assert isinstance(event, FrameEvent)
        frame, counts = event.frame, event.counts
        frame_cells: list[object] = [escape_csv_cell(event.camera), _format_timestamp(event), frame.index]
        frame_cells += [round(frame.time, 3), round(frame.gap, 3), counts.head_count]
        frame_cells += [total for line in counts.lines for total in (line.in_count, line.out_count)]
        frame_cells += [zone.count for zone in counts.zones]
        rows = [
            [*frame_cells, track_id, *box, score, int(detected)]
            for track_id, box, score, detected in _iterate_heads(frame.heads)
        ]
        return format_csv_rows(rows or [[*frame_cells, *[""] * len(self._HEAD_COLUMNS)]])


class MotSerializer(Serializer):
    """MOTChallenge rows, in which frame numbers and pixel coordinates are 1-based."""

    def format_event(self, event: Event) -> str:
        assert isinstance(event, FrameEvent)
        return "".join(
            f"{event.frame.index + 1},{track_id},{left + 1:.2f},{top + 1:.2f},{right - left:.2f},{bottom - top:.2f},"
            f"{score:.4f},-1,-1,-1\n"
            for track_id, (left, top, right, bottom), score, _ in _iterate_heads(event.frame.heads)
        )


SERIALIZERS: dict[str, Serializer] = {"jsonl": JsonLinesSerializer(), "csv": CsvSerializer(), "mot": MotSerializer()}
SERIALIZERS_BY_SUFFIX = {".jsonl": SERIALIZERS["jsonl"], ".csv": SERIALIZERS["csv"], ".txt": SERIALIZERS["mot"]}


def _build_counts_payload(counts: Counts) -> dict[str, Any]:
    """Stale values are null, so that an outage does not read as an empty scene."""
    is_stale = counts.head_count is None
    lines = {line.name: {"in": line.in_count, "out": line.out_count} for line in counts.lines}
    zones = {
        zone.name: {
            "count": None if is_stale else zone.count,
            "longest_dwell": None if is_stale else round(zone.longest_dwell, 2),
            "visits": zone.visits,
            "mean_dwell": round(zone.mean_dwell, 2),
        }
        for zone in counts.zones
    }
    return {"count": counts.head_count, "lines": lines, "zones": zones}


def _iterate_heads(heads: Detections) -> Iterable[tuple[int, list[float], float, bool]]:
    boxes, scores = round_boxes_and_scores(heads.xyxy, heads.scores)
    return zip(heads.ids.tolist(), boxes, scores, heads.detected.tolist(), strict=True)


def _format_timestamp(event: Event) -> str:
    return event.timestamp.isoformat(timespec="milliseconds")
