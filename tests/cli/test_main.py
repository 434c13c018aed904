"""The CLI's help and error handling, and the `eval` and `anchors` subcommands."""

import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

import edgeheads
from edgeheads.cli.main import SUBCOMMANDS, main
from edgeheads.samples import PORTRAIT


@pytest.fixture
def labels(tmp_path):
    """A YOLO dataset: the portrait labeled with its top detection, and a blank image with an undetectable head."""
    directory = tmp_path / "$x^$ [bold]"
    assert main(["detect", str(PORTRAIT), "--yolo", str(directory)]) == 0
    label_path = directory / "labels/astronaut.txt"
    label_path.write_text(label_path.read_text().splitlines()[0])
    Image.new("RGB", (200, 100)).save(directory / "images/blank.png")
    (directory / "labels/blank.txt").write_text("0 0.5 0.5 0.1 0.3")
    return directory


def run_cli(capsys, *arguments):
    capsys.readouterr()
    status = main([str(argument) for argument in arguments])
    return status, *capsys.readouterr()


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_help_includes_example(capsys, subcommand):
    status, stdout, _ = run_cli(capsys, subcommand, "--help")
    assert status == 0 and f"edgeheads {subcommand}" in stdout.partition("Example")[2]


def test_help_and_version_import_no_heavy_dependency():
    script = "import sys; from edgeheads.cli.main import main; main([]); main(['--version']); print(*sys.modules)"
    output_words = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {*SUBCOMMANDS, edgeheads.__version__} <= set(output_words)
    assert not {"torch", "numba", "onnxruntime", "scipy", "matplotlib"} & set(output_words)


def test_public_names_are_importable():
    assert [getattr(edgeheads, name).__name__ for name in edgeheads.__all__] == edgeheads.__all__
    assert not hasattr(edgeheads, "Detecter")


@pytest.mark.parametrize(
    ("arguments", "expected_status", "expected_text"),
    [
        (["evl"], 2, "Did you mean 'eval'"),
        (["eval"], 2, "Missing argument"),
        (["eval", "missing\n\x1b[2J"], 1, "no such file or directory"),
        (["eval", ".", "--split", "dev"], 1, "train, val or test"),
        (["eval", ".", "--plot", "curve.txt"], 1, "must end in .png"),
        (["anchors", ".", "-k", "0"], 2, "--k"),
        (["detect", PORTRAIT, "--threads", "0"], 2, "--threads"),
        (["detect", PORTRAIT, "--tile", "True"], 2, "--tile"),
        (["detect", PORTRAIT, "--size", "1"], 1, "size must be"),
        (["detect", PORTRAIT, "--backend", "tpu"], 1, "backend must be"),
    ],
)
def test_error_is_one_line(capsys, arguments, expected_status, expected_text):
    status, stdout, stderr = run_cli(capsys, *arguments)
    assert (status, stdout, stderr.count("\n")) == (expected_status, "", 1)
    assert stderr.startswith("error: ") and expected_text in stderr and "\x1b" not in stderr


def test_eval_reports_metrics(labels, capsys):
    status, stdout, _ = run_cli(capsys, "eval", labels, "--json")
    metrics = json.loads(stdout)
    assert status == 0 and metrics["ap50"] == pytest.approx(51 / 101)
    assert [metrics[key] for key in ("set", "images", "heads", "recall")] == [str(labels), 2, 2, 0.5]
    header, row = run_cli(capsys, "eval", labels)[1].splitlines()
    assert header == "Images  Heads   AP50  AP50-95  Precision  Recall     F1  Count error  Count bias  Set"
    assert row.startswith("     2      2  0.505  ") and row[header.index("Set") :] == str(labels)


def test_eval_reports_and_skips_damaged_image(labels, capsys):
    (labels / "images/truncated.jpg").write_bytes(PORTRAIT.read_bytes()[:9000])
    shutil.copy(labels / "labels/blank.txt", labels / "labels/truncated.txt")
    status, stdout, stderr = run_cli(capsys, "eval", labels, "--json")
    assert (status, json.loads(stdout)["images"]) == (1, 2) and "truncated.jpg: truncated" in stderr


def test_eval_replaces_only_its_own_results(labels, capsys, tmp_path):
    for _ in range(2):
        assert run_cli(capsys, "eval", labels, "--results", tmp_path / "results.json")[0] == 0
    assert json.loads((tmp_path / "results.json").read_text())[0]["image_id"] == 1
    before = (labels / "data.yaml").read_bytes()
    assert run_cli(capsys, "eval", labels, "--results", labels / "data.yaml")[0] == 1
    assert (labels / "data.yaml").read_bytes() == before


def test_anchors_reports_clusters_and_mean_iou(labels, capsys):
    (labels / "labels/astronaut.txt").write_text("")
    (labels / "labels/blank.txt").write_text("0 0.5 0.5 0.1 0.3\n0 0.5 0.5 0.2 0.6")
    report = json.loads(run_cli(capsys, "anchors", labels, "-k", 2, "--size", 400, "--json")[1])
    assert report["anchors"] == [[40, 60], [80, 120]]
    assert report["mean_iou"] == pytest.approx({"1": (4 / 9 + 9 / 16) / 2, "2": 1})
    table = run_cli(capsys, "anchors", labels, "-k", 1, "--size", 0)[1]
    assert table.splitlines()[1:] == ["30.0x45.0", "", " k  mean IoU", " 1     0.503", " 2     1.000"]
    assert "the labels have 2" in run_cli(capsys, "anchors", labels)[2]


@pytest.mark.parametrize("arguments", [["eval"], ["anchors", "-k", 2]])
def test_plot_replaces_only_earlier_plots(labels, capsys, tmp_path, arguments):
    pytest.importorskip("matplotlib")
    for name in ("plot.PNG", "plot.svg", "plot.pdf") * 2:
        assert run_cli(capsys, *arguments, labels, "--plot", tmp_path / "new" / name)[0] == 0
    assert Image.open(tmp_path / "new/plot.PNG").size == (960, 720)
    assert run_cli(capsys, *arguments, labels, "--plot", labels / "images/blank.png")[0] == 1
    assert Image.open(labels / "images/blank.png").size == (200, 100)
