"""The flags and the machine-readable outputs of the command keep their released formats."""

import json
import re

import pytest

from tests.compatibility import scenarios
from tests.compatibility.scenarios import FIXTURES, OUTPUT_FILES
from tests.compatibility.schema import assert_same_format, read_records

RELEASED_FLAGS = json.loads((FIXTURES / "flags.json").read_text())


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("outputs")
    scenarios.write_outputs(directory)
    return directory


@pytest.mark.parametrize("subcommand", RELEASED_FLAGS, ids=lambda name: name or "root")
def test_released_flags_and_choices_exist(subcommand):
    flags = scenarios.read_flags(subcommand)
    assert RELEASED_FLAGS[subcommand].keys() - flags.keys() == set()
    for flag, released_argument in RELEASED_FLAGS[subcommand].items():
        assert (flags[flag] is None) == (released_argument is None), flag
        if isinstance(released_argument, list) and flags[flag] != "VALUE":
            assert set(released_argument) <= set(flags[flag]), flag


@pytest.mark.parametrize("name", [name for name in OUTPUT_FILES if not name.endswith(".txt")])
def test_records_keep_keys_types_and_rounding(output_directory, name):
    released_records = read_records(FIXTURES / "outputs" / name)
    assert_same_format(read_records(output_directory / name), released_records)


@pytest.mark.parametrize("name", ["detect.csv", "track.csv"])
def test_csv_keeps_column_order_and_empty_rows(output_directory, name):
    actual, released = read_records(output_directory / name), read_records(FIXTURES / "outputs" / name)
    assert list(actual[0])[: len(released[0])] == list(released[0])
    # The first image has no head.
    assert all(actual[0][column] == "" for column, cell in released[0].items() if cell == "")


@pytest.mark.parametrize("name", ["detect-yolo.txt", "track-mot.txt"])
def test_text_rows_keep_columns_and_decimals(output_directory, name):
    def read_row_patterns(path):
        rows = re.sub(r"\.\d+", lambda match: "." + "d" * (len(match[0]) - 1), path.read_text())
        return set(re.sub(r"(?<![-\d])\d+", "N", rows).splitlines())

    assert read_row_patterns(output_directory / name) == read_row_patterns(FIXTURES / "outputs" / name)


def test_mot_rows_count_frames_and_pixels_from_one(output_directory):
    frame = next(record for record in read_records(output_directory / "track.jsonl") if record.get("heads"))
    head = frame["heads"][0]
    left, top, right, bottom = head["xyxy"]
    expected = [frame["frame"] + 1, head["id"], left + 1, top + 1, right - left, bottom - top, head["score"]]
    row = (output_directory / "track-mot.txt").read_text().splitlines()[0]
    assert list(map(float, row.split(","))) == pytest.approx([*expected, -1, -1, -1], abs=1e-6)


def test_crossing_records_keep_directions_and_totals(output_directory):
    def read_crossings(directory):
        crossings = [record for record in read_records(directory / "track.jsonl") if record["type"] == "crossing"]
        return [(record["line"], record["direction"], record["in"], record["out"]) for record in crossings]

    assert read_crossings(output_directory) == read_crossings(FIXTURES / "outputs")
