"""Checks an installed edgeheads with the base dependencies alone: python installed.py WHEEL CLIP."""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from importlib.util import find_spec
from pathlib import Path

import edgeheads
from edgeheads.model.artifacts import BUNDLED_MODELS

wheel, clip = map(Path, sys.argv[1:])
package = Path(edgeheads.__file__).parent
file_names = zipfile.ZipFile(wheel).namelist()

assert wheel.stat().st_size < 25e6, "the wheel is over 25 MB"
assert {name.split("/")[0] for name in file_names if ".dist-info/" not in name} == {"edgeheads"}
assert "edgeheads/py.typed" in file_names and not any(name.endswith(".mp4") for name in file_names)
assert package.is_relative_to(sys.prefix) and not os.access(package, os.W_OK)
assert not find_spec("torch") and not find_spec("onnx")


def run_command(*arguments):
    return subprocess.run(["edgeheads", *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True).stdout


portrait = package / "samples/astronaut.jpg"
for model in BUNDLED_MODELS:
    left, top, right, bottom = edgeheads.Detector(model)(portrait).xyxy[0]
    assert left < 225 < right and top < 110 < bottom, f"{model} missed the astronaut's head"
assert json.loads(run_command("detect", portrait, "--format", "jsonl"))
assert run_command("track", clip, "--line", "0.5,0,0.5,1")
with tempfile.TemporaryDirectory() as output_directory:  # the page's files are package data
    assert run_command("audit", clip, "--line", "0.5,0,0.5,1", "--out", output_directory)

result = subprocess.run(["edgeheads", "train", ".", "--out", "model"], capture_output=True, text=True)
assert result.returncode == 1 and result.stderr.count("\n") == 1 and "pip install" in result.stderr, result.stderr
print(f"The wheel ({wheel.stat().st_size / 1e6:.1f} MB) detects and tracks as user {os.getuid()}.")
