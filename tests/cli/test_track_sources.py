"""The source options of `edgeheads track`, and the isolation of its standard output."""

import json
import subprocess
import sys

from tests.support.scenes import render_crossing, write_video

SCRIPT = """
import os, sys
from edgeheads.__main__ import run
from edgeheads.video import reader_factory

open_decoder = reader_factory.open_decoder
reader_factory.open_decoder = lambda source: os.write(1, b"GST_ARGUS: Starting\\n") and open_decoder(source)
sys.exit(run())
"""


def test_records_have_start_time_and_no_native_output(tmp_path):
    path = write_video(tmp_path / "clip.avi", render_crossing(2))
    options = ["--format", "jsonl", "--no-temporal", "--rotate", "90", "--start", "2020-05-04T09:30+02:00"]
    result = subprocess.run([sys.executable, "-c", SCRIPT, "track", path, *options], capture_output=True, text=True)
    assert result.returncode == 0 and "GST_ARGUS" in result.stderr, result.stderr
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert any(record["timestamp"].startswith("2020-05-04T07:30:00") for record in records)
