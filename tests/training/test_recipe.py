from pathlib import Path

import pytest

from edgeheads.training.config import DatasetConfig, MosaicConfig
from edgeheads.training.lr_scheduler import compute_learning_rate
from edgeheads.training.recipe import load_recipe
from edgeheads.utils.errors import InputError

DATASET = '\n[[datasets]]\npath = "doors"\n'


@pytest.fixture
def load_text(tmp_path):
    def load(text, data_directory=None, header="format_version = 1\n", **overrides):
        (tmp_path / "recipe.toml").write_text(header + text)
        return load_recipe(tmp_path / "recipe.toml", data_directory, out=Path("model"), **overrides)

    return load


def test_recipe_sets_nested_fields_and_resolves_paths(load_text, tmp_path):
    text = f'init = "start"\nteacher = "small"\nmosaic.scale_range = [1, 2]{DATASET}rotation_probability = 0.8'
    config = load_text(text, Path("data"))
    assert config.datasets == (DatasetConfig(Path("data/doors"), rotation_probability=0.8),)
    assert (config.init, config.teacher, config.mosaic) == ("data/start", "small", MosaicConfig(scale_range=(1, 2)))
    assert load_text(text).datasets[0].path == tmp_path / "doors"


def test_overrides_replace_recipe_values_and_keep_their_paths(load_text):
    text = f'init = "start"\nsteps = 9\nbatch = 64{DATASET}'
    config = load_text(text, Path("data"), init="other", minutes=2, datasets=[{"path": "mine"}])
    assert (config.init, config.steps, config.minutes, config.batch) == ("other", None, 2, 64)
    assert config.datasets == (DatasetConfig(Path("mine")),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epochs = 3" + DATASET, "unknown key epochs"),
        ("loss.box_gain = 3" + DATASET, "unknown key loss.box_gain"),
        (DATASET * 2 + "wieght = 1", "unknown key datasets[2].wieght"),
        ("", "datasets is required"),
        ("datasets = []", "at least one dataset"),
        (DATASET + "rotation_probability = 2", "datasets[1].rotation_probability must be from 0 to 1, got 2"),
        (DATASET + "label_weight = 0", "label_weight 0 requires a teacher"),
        ("mosaic.scale_range = [2, 1]" + DATASET, "mosaic.scale_range must be [minimum, maximum]"),
        ("batch = true" + DATASET, "batch: Input should be a valid integer, got True"),
        ("minutes = nan" + DATASET, "minutes: Input should be a finite number"),
        ('schedule = "step"' + DATASET, "'cosine' or 'linear', got 'step'"),
        ('architecture = "nano"\nfreeze_batch_norm = true' + DATASET, "freeze_batch_norm requires init"),
        ("batch =", "not valid TOML"),
    ],
)
def test_invalid_recipe_error_names_file_and_key(load_text, text, message):
    with pytest.raises(InputError, match="recipe.toml: ") as error:
        load_text(text)
    assert message in str(error.value)


@pytest.mark.parametrize(("header", "message"), [("", "format_version"), ("format_version = 2\n", "newer edgeheads")])
def test_format_version_is_checked_before_keys(load_text, header, message):
    with pytest.raises(InputError, match=message):
        load_text("future_key = 1", header=header)


@pytest.mark.parametrize(("schedule", "quarter_rate"), [("linear", 0.7525), ("cosine", 0.855018)])
def test_schedule_warms_up_and_decays_to_final_fraction(load_text, schedule, quarter_rate):
    config = load_text(f'schedule = "{schedule}"\nlearning_rate = 1{DATASET}')
    rates = [compute_learning_rate(config, progress) for progress in (0, 0.25, 1)]
    assert rates == pytest.approx([0.05, quarter_rate, 0.01])
