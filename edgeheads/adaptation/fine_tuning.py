"""Fine-tuning on a camera's pseudo-labels, with other views in every batch against forgetting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgeheads.adaptation.config import AdaptationConfig
from edgeheads.export.pipeline import export_model
from edgeheads.imaging import read_image_size
from edgeheads.labels import Sample, load_labels
from edgeheads.labels.writers import write_coco
from edgeheads.pipeline.detector import Detector
from edgeheads.samples import PORTRAIT
from edgeheads.synthesis.writer import SynthesisConfig, write_synthetic_data
from edgeheads.training.config import DatasetConfig, MosaicConfig, OptimizerConfig, TrainingConfig
from edgeheads.training.dataset import is_unlabeled_directory
from edgeheads.training.workflow import train_model
from edgeheads.utils.progress import ProgressCallback
from edgeheads.utils.sampling import select_evenly

_SYNTHETIC_IMAGES_PER_MINUTE, _MAX_SYNTHETIC_IMAGE_COUNT = 120, 3000
_TEXTURE_IMAGE_COUNT = 50
_EXPORT_IMAGE_COUNT = 40  # of the camera, and as many synthetic ones

# Relative sampling frequencies. The user's datasets share theirs.
_CAMERA_WEIGHT, _SYNTHETIC_WEIGHT, _PORTRAIT_WEIGHT, _USER_WEIGHT = 0.5, 0.45, 0.05, 0.4
# Rotation carries heads that the model finds upright into the orientations in which it misses them.
_CAMERA_ROTATION_PROBABILITY = 0.5
_INIT_AVERAGE_FRACTION = 0.4  # recovers most of the accuracy on other views, and costs almost none on the camera
_CONF_RATIO = 1.2  # ignore regions remove hard negatives, so training raises the scores of false positives too


def configure_user_datasets(paths: Sequence[Path]) -> list[DatasetConfig]:
    """Return a dataset for each path. The initial model is the teacher for a directory of unlabeled images."""
    datasets = []
    for path in paths:
        has_labels = not is_unlabeled_directory(path)
        weights = {"label_weight": float(has_labels), "teacher_weight": float(not has_labels)}
        datasets.append(DatasetConfig(path, _USER_WEIGHT / len(paths), validate=False, **weights))
    return datasets


def fine_tune_model(
    detector: Detector,
    samples: list[Sample],
    config: AdaptationConfig,
    work_directory: Path,
    output_directory: Path,
    on_progress: ProgressCallback | None = None,
) -> None:
    """Train and export a model. Its thresholds follow the initial ones: no true labels exist to choose them on.

    Args:
        detector: The initial model, set to the input size of the adapted one.
        samples: The camera's labeled frames.
        config: The settings.
        work_directory: Receives the training data and the model before export.
        output_directory: The model directory to write.
        on_progress: Receives the progress of each phase.
    """
    label_path, model_directory = work_directory / "camera.json", work_directory / "model"
    write_coco(label_path, samples)
    camera = DatasetConfig(label_path, _CAMERA_WEIGHT, _CAMERA_ROTATION_PROBABILITY, teacher_weight=0.0, validate=False)
    other_datasets = _create_other_datasets(detector, samples, config, work_directory, on_progress)
    training_config = TrainingConfig(
        (camera, *other_datasets),
        model_directory,
        init=config.model,
        teacher=None if all(dataset.is_supervised for dataset in other_datasets) else config.model,
        minutes=config.minutes,
        steps=config.steps,
        batch=12,
        crop=192,
        size=detector.size,
        learning_rate=6e-4,
        freeze_batch_norm=True,
        init_average_fraction=_INIT_AVERAGE_FRACTION,
        conf=min(1.0, round(_CONF_RATIO * detector.conf, 3)),
        cache_scale=TrainingConfig.cache_scale * max(1, detector.manifest.size / detector.size),
        seed=config.seed,
        device=config.device,
        export=False,
        mosaic=MosaicConfig(scale_range=(0.7, 1.3), rescale_probability=0.2, mosaic_probability=0.5),
        optimizer=OptimizerConfig(warmup_fraction=0.05, ema_window_divisor=10.0),
    )
    train_model(training_config, on_progress)

    # The export checks only agreement with the FP32 model: AP against the model's own labels would mean nothing.
    synthetic_samples = load_labels(other_datasets[0].path, "train")
    export_samples = [
        replace(sample, boxes=sample.boxes[:0])
        for group in (samples, synthetic_samples)
        for sample in select_evenly(group, _EXPORT_IMAGE_COUNT)
    ]
    export_model(model_directory, export_samples, output=output_directory, on_progress=on_progress)


def _create_other_datasets(
    detector: Detector,
    camera_samples: Sequence[Sample],
    config: AdaptationConfig,
    work_directory: Path,
    on_progress: ProgressCallback | None,
) -> list[DatasetConfig]:
    """Return the synthetic dataset, the bundled portrait as the initial model labels it, and the user's datasets."""
    synthetic_directory, portrait_path = work_directory / "synthetic", work_directory / "portrait.json"
    image_count = min(_MAX_SYNTHETIC_IMAGE_COUNT, round(_SYNTHETIC_IMAGES_PER_MINUTE * config.minutes))
    # The camera supplies textures, and its empty frames become backgrounds.
    texture_samples = select_evenly(camera_samples, _TEXTURE_IMAGE_COUNT)
    synthesis_config = SynthesisConfig(image_count, seed=config.seed)
    write_synthetic_data(synthetic_directory, synthesis_config, texture_samples, on_progress=on_progress)
    boxes = detector(PORTRAIT).xyxy
    write_coco(portrait_path, [Sample(PORTRAIT, *read_image_size(PORTRAIT), boxes, boxes[:0])])
    return [
        DatasetConfig(
            synthetic_directory, _SYNTHETIC_WEIGHT, rotation_probability=0.2, teacher_weight=0.0, validate=False
        ),
        DatasetConfig(portrait_path, _PORTRAIT_WEIGHT, teacher_weight=0.0, validate=False),
        *configure_user_datasets(config.datasets),
    ]
