"""`edgeheads train`, as a user runs it."""

import logging
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

# ruff: noqa: E402
torch = pytest.importorskip("torch")
pytest.importorskip("onnx")

from edgeheads import Detector
from edgeheads.cli.main import main
from edgeheads.model.architecture import SMALL
from edgeheads.model.artifacts import resolve_model_directory
from edgeheads.model.manifest import Manifest
from edgeheads.model.network import load_network
from edgeheads.samples import PORTRAIT
from edgeheads.training import training_loop
from edgeheads.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from edgeheads.training.trainer import Trainer

FAST_OPTIONS = ["--crop", "64", "--batch", "2", "--size", "128", "--device", "cpu", "--no-export"]
PORTRAIT_HEAD = np.float32([150, 20, 300, 185]) / 512
RECIPE = """
format_version = 1
teacher = "nano"
steps = 6
batch = 2
crop = 64
size = 96
schedule = "linear"
empty_weight = 4
freeze_batch_norm = true
activation_noise = 1
conf = 0.3
temporal_conf_ratio = 1.5
export = false
datasets = [
    { path = "disks", weight = 3, rotation_probability = 0.8, teacher_weight = 0 },
    { path = "frames", weight = 1, label_weight = 0 },
]
"""

on_each_device = pytest.mark.parametrize("device", ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])


def write_yolo_dataset(directory, labeled_images):
    directory.mkdir()
    for index, (image, (left, top, right, bottom)) in enumerate(labeled_images):
        cv2.imwrite(str(directory / f"{index}.png"), image)
        label = f"0 {(left + right) / 2} {(top + bottom) / 2} {right - left} {bottom - top}"
        (directory / f"{index}.txt").write_text(label)
    return str(directory)


def render_disk(generator):
    image = generator.integers(0, 90, (128, 128, 3), np.uint8)
    (x, y), radius = generator.integers(24, 104, 2).tolist(), int(generator.integers(7, 18))
    cv2.circle(image, (x, y), radius, (230, 230, 230), -1)
    return image, np.float32([x - radius, y - radius, x + radius + 1, y + radius + 1]) / 128


@pytest.fixture
def disks(tmp_path):
    generator = np.random.default_rng(0)
    return write_yolo_dataset(tmp_path / "disks", [render_disk(generator) for _ in range(30)])


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "my model"


@pytest.fixture
def command(disks, output_directory):
    return ["train", disks, "--out", str(output_directory), *FAST_OPTIONS]


@on_each_device
def test_training_from_scratch_learns_new_object(command, output_directory, device):
    options = ["--architecture", "nano", "--steps", "200", "--batch", "8", "--crop", "96", "--device", device]
    assert main([*command, *options]) == 0
    image, box = render_disk(np.random.default_rng(99))
    detections = Detector(output_directory, backend="reference")(image, conf=0.05)
    np.testing.assert_allclose(detections.xyxy[0], box * 128, atol=6)
    manifest = Manifest.load(output_directory)
    assert (manifest.conf, manifest.temporal_conf) == (0.35, 0.385)


def test_fine_tuning_exports_model_in_one_command(tmp_path, output_directory, capsys):
    portrait = cv2.imread(str(PORTRAIT))
    labeled_images = [(cv2.resize(portrait, (side, side)), PORTRAIT_HEAD) for side in range(200, 320, 10)]
    dataset = write_yolo_dataset(tmp_path / "portraits", labeled_images)
    options = ["--steps", "4", "--size", "256", "--teacher", "nano"]
    assert main(["train", dataset, "--out", str(output_directory), *options]) == 0
    assert "AP50 1.000" in capsys.readouterr().out
    detector = Detector(output_directory, backend="cpu")
    detections = detector(portrait)
    assert (detector.precision, detector.size, len(detections)) == ("int8", 256, 1)
    np.testing.assert_allclose(detections.xyxy[0] / len(portrait), PORTRAIT_HEAD, atol=0.06)
    assert detector.conf == Detector().conf  # one held-out head is too few to choose another
    assert not (output_directory / CHECKPOINT_FILE).exists()


@on_each_device
def test_recipe_trains_model_and_explicit_flags_override_it(disks, tmp_path, output_directory, capsys, device):
    (tmp_path / "frames").mkdir()
    cv2.imwrite(str(tmp_path / "frames" / "portrait.png"), cv2.imread(str(PORTRAIT)))
    recipe = tmp_path / "recipes" / "doors.toml"
    recipe.parent.mkdir()
    recipe.write_text(RECIPE)
    options = ["--data", str(tmp_path), "--out", str(output_directory), "--size", "128", "--device", device]
    assert main(["train", "--recipe", str(recipe), *options]) == 0
    manifest = Manifest.load(output_directory)
    assert (manifest.size, manifest.conf, manifest.temporal_conf) == (128, 0.3, 0.45)
    assert [line.split(": AP50")[0] for line in capsys.readouterr().out.splitlines()] == [disks]
    assert not list(output_directory.glob("*.onnx"))


def test_init_average_uses_initial_weights_after_resume(command, tmp_path, output_directory, monkeypatch):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text("format_version = 1\nsteps = 2\nlearning_rate = 0.01\ninit_average_fraction = 0.25")
    command += ["--recipe", str(recipe)]
    save_checkpoint = Checkpoint.save

    def save_and_interrupt(checkpoint, directory):
        save_checkpoint(checkpoint, directory)
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_interrupt)
    assert main(command) != 0
    trained = Checkpoint.load(output_directory).tensors
    assert main([*command, "--resume"]) == 0
    initial, saved = (load_network(path).state_dict() for path in (resolve_model_directory("nano"), output_directory))
    for name in ("top.conv.weight", "top.norm.weight", "top.norm.running_mean"):
        expected = 0.25 * initial[name] + 0.75 * trained[f"average.{name}"]
        torch.testing.assert_close(saved[name], expected, rtol=1e-3, atol=1e-6)
        assert not torch.allclose(trained[f"average.{name}"], expected, rtol=1e-3, atol=1e-6)


@on_each_device
def test_empty_weight_lowers_scores_in_empty_images(disks, tmp_path, device):
    poster = cv2.resize(cv2.imread(str(PORTRAIT)), (128, 128))
    for index in range(8):
        cv2.imwrite(f"{disks}/poster{index}.png", poster)
        Path(disks, f"poster{index}.txt").touch()
    options = [*FAST_OPTIONS, "--steps", "60", "--learning-rate", "1e-3", "--batch", "8", "--crop", "96"]
    scores = {}
    for name, extra_options in (("baseline", []), ("weighted", ["--empty-weight", "30"])):
        assert main(["train", disks, "--out", str(tmp_path / name), *options, "--device", device, *extra_options]) == 0
        scores[name] = Detector(tmp_path / name, backend="reference")(poster, conf=0.001).scores.max(initial=0)
    assert scores["weighted"] < scores["baseline"] / 2


def test_expanded_model_still_detects_heads(command, output_directory):
    assert main([*command, "--init", "nano", "--architecture", "small", "--steps", "1"]) == 0
    assert Manifest.load(output_directory).architecture == SMALL
    detections = Detector(output_directory, backend="reference")(PORTRAIT, conf=0.2)
    np.testing.assert_allclose(detections.xyxy[0] / 512, PORTRAIT_HEAD, atol=0.08)


@on_each_device
def test_interrupted_run_resumes_with_complete_state(command, output_directory, monkeypatch, capsys, device):
    command += ["--architecture", "nano", "--steps", "8", "--device", device]
    run_step, states = Trainer.run_step, []

    def interrupt_once(trainer, step_count, progress):
        if step_count == 5:
            states.append({name: tensor.clone() for name, tensor in trainer.get_state().items()})
            if len(states) == 1:
                raise KeyboardInterrupt
        run_step(trainer, step_count, progress)

    monkeypatch.setattr(Trainer, "run_step", interrupt_once)
    monkeypatch.setattr(training_loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    assert main(command) != 0
    assert Checkpoint.load(output_directory).steps == 5
    assert main(command) == 1 and "--resume" in capsys.readouterr().err
    assert main([*command, "--resume"]) == 0
    assert all(states[0][name].equal(states[1][name]) for name in states[0])
    assert main(command) == 1 and "already contains a model" in capsys.readouterr().err


def test_time_budget_ends_run_and_global_seed_is_restored(command, caplog):
    caplog.set_level(logging.INFO)
    torch.manual_seed(123)
    assert main([*command, "--minutes", "1e-6"]) == 0
    assert "step 5," in caplog.text  # the first one that counts against the budget
    assert torch.initial_seed() == 123


def test_two_processes_train_one_model_under_torchrun(command, output_directory):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "edgeheads"]
    result = subprocess.run([*launcher, *command, "--minutes", "0.01"], capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("AP50 ") == 1
    assert Manifest.load(output_directory).size == 128


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--architecture", "huge"], "unknown architecture"),
        (["--crop", "100"], "multiple of 32"),
        (["--minutes", "0"], "minutes must be positive"),
        (["--device", "tpu"], "got 'tpu'"),
        (["--resume"], "cannot resume"),
        (["elsewhere=2"], "every dataset"),
        (["--init", "nowhere"], "nowhere"),
        (["--recipe", "missing.toml"], "missing.toml"),
        (["--architecture", "nano-four-scales", "--teacher", "nano"], "same positions"),
    ],
)
def test_invalid_setting_error_names_its_cause(command, capsys, options, message):
    assert main([*command, *options]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [[], ["labels", "--data", "data"]])
def test_missing_recipe_is_usage_error(output_directory, capsys, arguments):
    assert main(["train", "--out", str(output_directory), *arguments]) == 2
    assert "--recipe" in capsys.readouterr().err
