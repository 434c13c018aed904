import pytest

from edgeheads.labels.writers import write_coco
from edgeheads.training.config import DatasetConfig
from edgeheads.training.dataset import load_datasets
from edgeheads.utils.errors import InputError


def test_directory_without_labels_loads_as_distillation_only(samples, tmp_path, caplog):
    (tmp_path / "corrupt.png").write_bytes(b"not an image")
    splits = load_datasets([DatasetConfig(tmp_path, label_weight=0)])
    actual = [(sample.path, sample.width, sample.height, len(sample.boxes)) for sample in splits.train]
    assert actual == [(sample.path, sample.width, sample.height, 0) for sample in samples]
    assert not splits.validation and not splits.supervised_samples
    assert "corrupt.png" in caplog.text
    with pytest.raises(InputError):
        load_datasets([DatasetConfig(tmp_path)])


@pytest.mark.parametrize(
    ("settings", "validation_count"), [({}, 1), ({"validate": False}, 0), ({"label_weight": 0}, 0)]
)
def test_val_split_is_never_trained_on_and_validates_only_if_enabled(samples, tmp_path, settings, validation_count):
    write_coco(tmp_path / "train.json", samples[:3])
    write_coco(tmp_path / "val.json", samples[3:])
    splits = load_datasets([DatasetConfig(tmp_path, **settings)])
    assert [sample.path.name for sample in splits.train] == ["0.png", "1.png", "2.png"]
    assert len(splits.validation.get(tmp_path, [])) == validation_count
