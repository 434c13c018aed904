"""Loading, validating and serializing a service config."""

from pathlib import Path

import pytest

from edgeheads import InputError
from edgeheads.service import Config, load_config, make_config
from tests.support.scenes import BACKGROUND, write_video

VALID_TOML = """format_version = 1

[detector]
model = "nano"
backend = "cpu"

[[cameras]]
name = "Entrée"
source = "rtsp://admin:hunter2@127.0.0.1/main"
detect_every = 2
lines = [{ name = "Door", points = [[0.5, 0], [0.5, 1]] }]
"""


def load_content(directory, content):
    (directory / "site.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(directory / "site.toml")


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + VALID_TOML,
        VALID_TOML.replace("\n", "\r\n"),
        VALID_TOML.replace("\n", " \n\n\t").replace(" = ", "\t=\t"),
        VALID_TOML.replace("cameras", "Cameras").replace("name", "NAME").replace("cpu", "CPU").replace("nano", "Nano"),
        VALID_TOML.replace("detect_every = 2", 'Detect-Every = "2"'),
        VALID_TOML.replace('"rtsp', '" RTSP').replace("format_version = 1", ""),
        VALID_TOML.replace("= 1", '= "1"').replace("[0.5, 0]", '["0.5", "0"]'),
    ],
    ids=["bom", "crlf", "whitespace", "case", "spelling", "url-format", "quoted"],
)
def test_equivalent_spellings_give_equal_configs(tmp_path, content):
    config = load_content(tmp_path, content)
    assert config == load_content(tmp_path, VALID_TOML)
    assert (config.cameras[0].name, config.cameras[0].lines[0].name) == ("Entrée", "Door")
    assert "hunter2" not in repr(config)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "cameras: this key is required"),
        (VALID_TOML.replace("detect_every", "detect_evry"), r"cameras\[1\]: unknown key 'detect_evry': did you mean"),
        (VALID_TOML.replace("[detector]", "[network]"), "unknown key 'network'"),
        (VALID_TOML.replace("= 1\n", "= 2\nnovelty = true\n"), "format 2 needs a newer edgeheads"),
        (VALID_TOML.replace("format_version = 1", "Format_Version = 2"), "format_version: .*1"),
        (VALID_TOML.replace("[[0.5, 0], [0.5, 1]]", "[0.5, 0, 0.5, 1]"), r"lines\[1\].points: .*pairs of numbers"),
        (VALID_TOML.replace('"Door"', "1"), r"lines\[1\].name: .*in quotes"),
        (VALID_TOML + 'outputs = "a.csv"', r"outputs: .*put the value in \[ \]"),
        (VALID_TOML + 'outputs = ["a.csv", "rtsp://a:hunter2@127.0.0.1"]', r"outputs\[2\]: .*ends in one of"),
        (VALID_TOML.replace("[0.5, 1]", "[320, 480]"), r"cameras\[1\].lines\[1\].points: .*fractions"),
        (VALID_TOML.replace("[0.5, 1]", "[0.5, 1], [1, 1]"), "two points, not 3"),
        (VALID_TOML.replace("= 2", "= 0"), "detect_every must be"),
        (VALID_TOML.replace("= 2", "= 'often'"), "detect_every: .*integer"),
        (VALID_TOML.replace("detect_every = 2", "temporal = false"), "lines need track IDs"),
        (VALID_TOML.replace('/main"', "/main"), "not valid TOML: .*line 9"),
        (VALID_TOML.replace("[[cameras]]", "[cameras]"), "cameras: .*list"),
        (VALID_TOML.replace("127.0.0.1", ""), "source: .*host"),
        (VALID_TOML + 'Name = "other"', r"cameras\[1\]: 'name' is given twice"),
        (VALID_TOML + VALID_TOML[VALID_TOML.index("[[") :], "2 cameras are named 'Entrée'"),
        (VALID_TOML.encode("utf-16"), "save it as UTF-8"),
    ],
    ids=lambda value: value[:30] if "\n" not in str(value) and isinstance(value, str) else "",
)
def test_error_names_file_and_key(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"site\.toml: .*{message}") as exception_info:
        load_content(tmp_path, content)
    assert "hunter2" not in str(exception_info.value) and exception_info.value.__cause__ is None


def test_relative_paths_start_from_config_directory(tmp_path):
    write_video(tmp_path / "clip.mp4", [BACKGROUND])
    config = load_content(tmp_path, '[[cameras]]\nsource = "clip.mp4"\noutputs = ["out/a.csv"]')
    assert (config.resolve_sources()[0].target, config.cameras[0].outputs) == (
        tmp_path / "clip.mp4",
        [tmp_path / "out/a.csv"],
    )
    assert config.totals == tmp_path / "site.totals.json"


def test_default_names_are_distinct_and_contain_no_secret():
    sources = ["rtsp://a:hunter2@127.0.0.1:8554/main?token=hunter2", "rtsp://127.0.0.1:8554/main", 0]
    config = make_config({"cameras": [{"source": source} for source in sources]})
    assert [camera.name for camera in config.cameras] == ["127.0.0.1-8554-main", "127.0.0.1-8554-main-2", "camera0"]


@pytest.mark.parametrize("path", ["view?channel={}&subtype=0", "user=a_password=hunter2_channel={}_stream=0.sdp"])
def test_default_names_of_recorder_channels_are_independent_of_order(path):
    def get_names(*channels):
        cameras = [{"source": f"rtsp://127.0.0.1/{path.format(channel)}"} for channel in channels]
        return [camera.name for camera in make_config({"cameras": cameras}).cameras]

    assert get_names(1, 2) == get_names(2, 1)[::-1] and "hunter2" not in get_names(1)[0]


def test_dumps_contain_no_password_and_python_dump_round_trips(tmp_path):
    mqtt_table = '[mqtt]\nurl = "mqtt://admin:hunter2@127.0.0.1"\npassword = "hunter2"\n'
    config = load_content(tmp_path, f'{VALID_TOML}outputs = ["a.csv"]\n[[cameras]]\nsource = 0\n{mqtt_table}')
    for dump in (config, config.model_dump(), config.model_dump(mode="json"), config.model_dump_json()):
        assert "hunter2" not in f"{dump} {dump!r}" and "Door" in str(dump)
    restored = make_config(config.model_dump())
    assert restored.model_dump() == config.model_dump()
    assert [source.target for source in restored.resolve_sources()] == ["rtsp://admin:hunter2@127.0.0.1/main", 0]


def test_only_make_config_requires_source_to_exist(tmp_path):
    settings = {"cameras": [{"source": tmp_path / "absent.mp4"}]}
    assert Config.model_validate(settings).cameras[0].source.get_secret_value() == str(tmp_path / "absent.mp4")
    with pytest.raises(InputError, match="absent.mp4: no such file"):
        make_config(settings)


def test_path_of_digits_is_not_camera_index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("7").touch()
    config = make_config({"cameras": [{"source": Path("7")}, {"source": "7"}]})
    assert [source.kind for source in config.resolve_sources()] == ["file", "device"]


def test_example_config_loads():
    config = load_config(Path(__file__).parents[2] / "examples/site.toml")
    assert [camera.name for camera in config.cameras] == ["entrance", "tills"]
    assert "change-me" not in repr(config)
