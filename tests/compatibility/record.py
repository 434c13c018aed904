"""Writes the output fixtures with the `edgeheads` on the import path. README.md in this directory gives the command."""

import json
import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.compatibility import scenarios
from tests.compatibility.scenarios import FIXTURES
from tests.support.servers import Mosquitto, Subscriber


def write_json(name, value):
    (FIXTURES / name).write_text(json.dumps(value, indent=2) + "\n")


def record_fixtures(release_checkout, directory):
    scenarios.write_outputs(directory)
    (FIXTURES / "outputs").mkdir(exist_ok=True)
    for name in scenarios.OUTPUT_FILES:
        shutil.copy(directory / name, FIXTURES / "outputs")
    write_json("flags.json", {name: scenarios.read_flags(name) for name in ("", *scenarios.SUBCOMMANDS)})

    with Mosquitto(directory) as broker, Subscriber(broker) as subscriber:
        _, messages = scenarios.track_with_config(directory, broker, subscriber)
    (FIXTURES / "mqtt.jsonl").write_text("".join(json.dumps(message) + "\n" for message in messages))
    shutil.copy(directory / "site.totals.json", FIXTURES)

    with scenarios.serve_camera() as port:
        records = scenarios.track_without_config(directory, port)
    (totals_path,) = (directory / "state/edgeheads").glob("*.json")
    shutil.copy(totals_path, FIXTURES / "default.totals.json")
    write_json("defaults.json", {"port": port, "camera": records[0]["camera"], "totals_file": totals_path.name})

    shutil.copy(release_checkout / "examples/site.toml", FIXTURES / "example-site.toml")
    (FIXTURES / "examples").mkdir(exist_ok=True)
    for page in [release_checkout / "README.md", *release_checkout.glob("docs/*.md")]:
        if blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S):
            (FIXTURES / f"examples/{page.stem}.txt").write_text("\n".join(blocks))


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        record_fixtures(Path(sys.argv[1]), Path(temporary_directory))
