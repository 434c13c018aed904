"""Compares the format of JSON and CSV records, whatever their values."""

import csv
import json
import re
from collections import defaultdict

# The decimals to which a field is rounded, by the field's name, unless the released records show more.
ROUNDED_FIELDS = {
    **dict.fromkeys(["xyxy", "bbox", "left", "top", "right", "bottom", "longest_dwell", "mean_dwell"], 2),
    **dict.fromkeys(["time", "gap"], 3),
    "score": 4,
}
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}\+00:00")


def read_records(path):
    """Return the records of a .json, .jsonl or .csv file. A CSV cell that holds a number is parsed."""
    text = path.read_text()
    if path.suffix == ".csv":
        return [
            {column: json.loads(cell) if re.fullmatch(r"-?[\d.]+", cell) else cell for column, cell in row.items()}
            for row in csv.DictReader(text.splitlines())
        ]
    return [json.loads(text)] if path.suffix == ".json" else [json.loads(line) for line in text.splitlines()]


def collect_fields(records):
    """Return the scalar values by key path. A path starts with the record's `type` or `topic`, if it has one."""
    fields = defaultdict(list)

    def visit(value, path):
        if isinstance(value, dict):
            for key, item in value.items():
                visit(item, (*path, key))
        elif isinstance(value, list):
            for item in value:
                visit(item, (*path, "[]"))
        else:
            fields[path].append(value)

    for record in records:
        visit(record, (record.get("type") or record.get("topic"),) if isinstance(record, dict) else ())
    return dict(fields)


def assert_same_format(actual_records, released_records):
    """Assert that every released field is present, with its type and its rounding. Additional fields are allowed."""
    actual, released = collect_fields(actual_records), collect_fields(released_records)
    assert released and released.keys() - actual.keys() == set()
    for path, released_values in released.items():
        assert _get_types(actual[path]) == _get_types(released_values), path
        if default_decimals := ROUNDED_FIELDS.get(next(key for key in reversed(path) if key != "[]")):
            decimals, released_decimals = _count_decimals(actual[path]), _count_decimals(released_values)
            assert decimals <= max(default_decimals, released_decimals), path
            if len(set(actual[path])) >= 10:  # fewer values can all end in 0 by chance
                assert decimals >= released_decimals, path


def _get_types(values):
    return {
        "timestamp" if isinstance(value, str) and _TIMESTAMP.fullmatch(value) else type(value).__name__
        for value in values
        if value is not None
    }


def _count_decimals(values):
    return max((len(repr(value).partition(".")[2]) for value in values if isinstance(value, float)), default=0)
