"""The settings of a training run. Field names are the keys of a recipe file, so they are a stored format.

A field that ends in `_range` is the (minimum, maximum) of a random value.
"""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, ConfigDict, Strict
from pydantic.dataclasses import dataclass

from edgeheads.model.architecture import ARCHITECTURES
from edgeheads.model.priors import ALIGNMENT

DEFAULT_INIT = "nano"
DEFAULT_TEMPORAL_CONF_RATIO = 1.1

_VALIDATION = ConfigDict(extra="forbid", allow_inf_nan=False)
_Number = TypeVar("_Number", int, float)


def _check_positive(value: _Number) -> _Number:
    if value <= 0:
        raise ValueError(f"must be positive, got {value}")
    return value


def _check_non_negative(value: _Number) -> _Number:
    if value < 0:
        raise ValueError(f"must not be negative, got {value}")
    return value


def _check_fraction(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"must be from 0 to 1, got {value}")
    return value


def _check_range(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"must be [minimum, maximum], got {list(bounds)}")
    return bounds


Flag = Annotated[bool, Strict()]
Real = Annotated[float, Strict()]
Positive = Annotated[Real, AfterValidator(_check_positive)]
NonNegative = Annotated[Real, AfterValidator(_check_non_negative)]
Fraction = Annotated[Real, AfterValidator(_check_fraction)]
PositiveFraction = Annotated[Fraction, AfterValidator(_check_positive)]
Count = Annotated[int, Strict(), AfterValidator(_check_positive)]
Range = Annotated[tuple[Real, Real], AfterValidator(_check_range)]
PositiveRange = Annotated[tuple[Positive, Positive], AfterValidator(_check_range)]
FractionRange = Annotated[tuple[Fraction, Fraction], AfterValidator(_check_range)]


@dataclass(frozen=True, config=_VALIDATION)
class DatasetConfig:
    """One dataset of a run. The probability and the loss weights apply to each mosaic tile that shows it.

    Attributes:
        path: A dataset directory or a label file.
        weight: The dataset's relative sampling frequency. None makes it proportional to the image count.
        rotation_probability: The probability of a rotation by any angle, as in an overhead view.
        teacher_weight: The factor on the distillation loss.
        label_weight: The factor on the label loss. At 0 the dataset is distillation-only: `path` may be a directory of
            unlabeled images, and any labels serve only to position crops.
        validate: Whether the `val` split is scored and takes part in choosing `conf`. The split of a distillation-only
            dataset never does.
    """

    path: Path
    weight: Positive | None = None
    rotation_probability: Fraction = 0.04
    teacher_weight: NonNegative = 1.0
    label_weight: NonNegative = 1.0
    validate: Flag = True

    @property
    def is_supervised(self) -> bool:
        return self.label_weight > 0


@dataclass(frozen=True, config=_VALIDATION)
class MosaicConfig:
    """Geometric augmentation. Scales are relative to the image at the model's `size`, and are sampled log-uniformly.

    Attributes:
        mosaic_probability: The probability that a crop may have corner tiles over its base tile.
        tile_probability: The probability of each corner tile in such a crop.
        tile_side_range: The sides of a corner tile, as fractions of the crop.
        scale_range: The scale of a tile that is not rescaled.
        rescale_probability: The probability of scaling a tile so that one head has a sampled size.
        head_size_range: That size, in pixels.
        large_head_probability: The probability of sampling from `large_head_size_range` instead.
        large_head_size_range: The size of a large head, as a fraction of the crop.
        rescale_limits: The minimum and maximum scale of a rescaled tile.
        empty_scale_range: The scale of a rescaled tile whose image has no head.
        stretch_range: The factor on the width, which also divides the height.
        flip_probability: The probability of a horizontal flip.
        tilt_probability: The probability of a small rotation, in a tile without a full rotation.
        max_tilt_radians: The limit of that rotation.
        focus_probability: The probability of centering a tile near a head, and not at a uniform position.
        focus_jitter: The maximum offset from that head, as a fraction of half the tile.
        max_padding_fraction: How far the base tile may extend beyond its image, as a fraction of half the tile.
        pyramid_level_bias: Added to the pyramid level before random rounding. A larger value gives less aliasing.
        min_visible_fraction: A head with less of its area visible becomes an ignored region.
        min_head_size: So does a head with a smaller geometric mean side, in pixels.
        max_head_count: So do the heads of a crop beyond this count.
    """

    mosaic_probability: Fraction = 0.75
    tile_probability: Fraction = 0.6
    tile_side_range: FractionRange = (0.25, 0.6)
    scale_range: PositiveRange = (0.6, 1.6)
    rescale_probability: Fraction = 0.45
    head_size_range: PositiveRange = (8.0, 56.0)
    large_head_probability: Fraction = 0.16
    large_head_size_range: PositiveRange = (0.15, 1.0)
    rescale_limits: PositiveRange = (0.12, 3.0)
    empty_scale_range: PositiveRange = (0.3, 2.0)
    stretch_range: PositiveRange = (0.87, 1.15)
    flip_probability: Fraction = 0.5
    tilt_probability: Fraction = 0.3
    max_tilt_radians: NonNegative = 0.25
    focus_probability: Fraction = 0.6
    focus_jitter: NonNegative = 0.8
    max_padding_fraction: NonNegative = 0.1
    pyramid_level_bias: Real = 0.3
    min_visible_fraction: PositiveFraction = 0.5
    min_head_size: NonNegative = 4.5
    max_head_count: Count = 256


@dataclass(frozen=True, config=_VALIDATION)
class PhotometricConfig:
    """Photometric augmentation, sampled for each crop. Gains, gamma and saturation are sampled log-uniformly.

    Attributes:
        channel_mix_range: The weight of each color channel in a blend with its neighbor, which shifts the hue.
        channel_gain_range: The gain of each color channel, which shifts the white balance.
        gamma_range: The exponent on intensities from 0 to 1.
        gain_range: The exposure gain.
        low_light_probability: The probability of sampling from `low_light_gain_range` instead.
        low_light_gain_range: The exposure gain of a dark crop.
        haze_probability: The probability of a blend with uniform gray, which lowers the contrast.
        haze_intensity_range: The intensity of that gray, from 0 to 1.
        haze_weight_range: Its weight in the blend.
        blur_probability: The probability of a 3x3 blur.
        blur_strength_range: The weight of a pixel's neighbors, before a factor of 1 to 2 for each axis. A negative
            value sharpens.
        noise_probability: The probability of uniform noise.
        noise_amplitude_range: Its amplitude in 8-bit levels, at a gain of 1.
        grayscale_probability: The probability of removing all color, as a near-infrared camera does.
        saturation_range: The factor on the chroma otherwise.
        compression_probability: The probability of block compression of the luma.
        compression_step_range: The quantization step of the DC coefficient in 8-bit levels, at a gain of 1.
        compression_frequency_slope: The relative increase of that step for each frequency index.
    """

    channel_mix_range: Range = (0.88, 1.12)
    channel_gain_range: PositiveRange = (0.9, 1.1)
    gamma_range: PositiveRange = (0.7, 1.4)
    gain_range: PositiveRange = (0.7, 1.35)
    low_light_probability: Fraction = 0.2
    low_light_gain_range: PositiveRange = (0.18, 0.7)
    haze_probability: Fraction = 0.2
    haze_intensity_range: FractionRange = (0.3, 0.8)
    haze_weight_range: FractionRange = (0.0, 0.4)
    blur_probability: Fraction = 0.3
    blur_strength_range: Range = (-0.1, 0.33)
    noise_probability: Fraction = 0.25
    noise_amplitude_range: Range = (0.0, 14.0)
    grayscale_probability: Fraction = 0.3
    saturation_range: PositiveRange = (0.6, 1.5)
    compression_probability: Fraction = 0.2
    compression_step_range: PositiveRange = (2.0, 14.0)
    compression_frequency_slope: NonNegative = 0.4


@dataclass(frozen=True, config=_VALIDATION)
class AssignerConfig:
    """Dynamic-k label assignment.

    Attributes:
        max_positive_count: The maximum k: the number of positive priors for one head. Every architecture offers at
            least 27 candidates.
        max_anchor_ratio: A prior is eligible for heads within this factor of its anchor's size.
        center_radius: A prior is eligible within the head's box, or within this many prior spacings of its center.
        iou_exponent: The exponent on the IoU in the assignment score.
        score_offset: Added to the IoU and to the score, so that an untrained network still ranks its candidates.
    """

    max_positive_count: Count = 6
    max_anchor_ratio: Positive = 4.0
    center_radius: Positive = 0.55
    iou_exponent: Positive = 3.0
    score_offset: Positive = 0.01

    def __post_init__(self) -> None:
        if self.max_positive_count > 27:
            raise ValueError(f"max_positive_count must be at most 27, got {self.max_positive_count}")


@dataclass(frozen=True, config=_VALIDATION)
class LossConfig:
    """The detection loss.

    Attributes:
        box_weight: The factor on the GIoU loss.
        box_weight_offset: A positive prior's GIoU loss is weighted by its IoU plus this offset.
        zero_score_iou: The IoU up to which the target score is 0.
        full_score_iou: The IoU from which the target score is 1, so that small heads can score high.
        logit_scale: The factor on logits inside the loss. A focal loss learns under-confident scores, and a factor
            below 1 makes the network's own scores more decisive.
        distillation_weight: The factor on the distillation loss of every dataset.
    """

    box_weight: NonNegative = 3.0
    box_weight_offset: NonNegative = 0.1
    zero_score_iou: Fraction = 0.2
    full_score_iou: Fraction = 0.75
    logit_scale: Positive = 0.5
    distillation_weight: NonNegative = 2.0

    def __post_init__(self) -> None:
        if self.zero_score_iou >= self.full_score_iou:
            raise ValueError(
                f"zero_score_iou must be below full_score_iou, got {self.zero_score_iou} and {self.full_score_iou}"
            )


@dataclass(frozen=True, config=_VALIDATION)
class OptimizerConfig:
    """The optimizers, the ends of the learning rate schedule, and the moving average of the weights.

    Attributes:
        warmup_fraction: The fraction of the run over which the learning rate rises linearly.
        final_rate_fraction: The final learning rate, as a fraction of the peak.
        momentum: Muon's momentum.
        weight_decay: Muon's decoupled weight decay.
        adam_betas: Adam's decay rates.
        max_gradient_norm: The L2 norm to which the gradient is clipped.
        ema_window_divisor: The moving average spans about the last `1 / ema_window_divisor` of the steps so far.
    """

    warmup_fraction: PositiveFraction = 0.02
    final_rate_fraction: Fraction = 0.01
    momentum: Fraction = 0.95
    weight_decay: NonNegative = 0.025
    adam_betas: tuple[Fraction, Fraction] = (0.9, 0.99)
    max_gradient_norm: Positive = 10.0
    ema_window_divisor: Positive = 30.0

    def __post_init__(self) -> None:
        if max(self.momentum, *self.adam_betas) == 1:
            raise ValueError(f"momentum and adam_betas must be below 1, got {self.momentum} and {self.adam_betas}")


@dataclass(frozen=True, config=_VALIDATION)
class HardNegativeConfig:
    """Online hard negative mining, which `TrainingConfig.empty_weight` enables.

    Attributes:
        initial_score: The false positive score assumed for an image until it is sampled.
        score_decay: The factor on an image's recorded score each time that it is sampled.
        max_score: A higher score does not raise the sampling weight further, so that a few images with unlabeled
            people cannot dominate.
        min_sampling_weight: The sampling weight at a score of 0. `max_score` adds 1 to it.
    """

    initial_score: Fraction = 0.2
    score_decay: Fraction = 0.96
    max_score: PositiveFraction = 0.4
    min_sampling_weight: Positive = 0.07


@dataclass(frozen=True, config=_VALIDATION)
class TrainingConfig:
    """A training run. `recipe.create_training_config` builds one, and reports an invalid value as `InputError`.

    Attributes:
        datasets: The datasets. Either all or none have a `weight`.
        out: The model directory to write.
        classes: The label classes that are heads. None selects them by name.
        init: The model to fine-tune, by default nano.
        architecture: A network to train from scratch or, together with `init`, to expand that model into.
        teacher: A model to distill from.
        minutes: The time budget for training steps.
        steps: A step budget, which takes precedence over `minutes`.
        batch: The crops in a step, for each process.
        crop: The side of a crop, in pixels.
        size: The long side of the model's input, in pixels. None keeps that of the initial model.
        learning_rate: The peak learning rate. None selects it by the kind of run.
        schedule: How the learning rate decays.
        empty_weight: The factor on false positives in images without labels. It enables hard negative mining.
        freeze_batch_norm: Whether batch normalization keeps the initial running statistics. Scales and biases train.
        activation_noise: The width of the uniform noise on the activations of the stride-4 stage, in INT8 steps.
        init_average_fraction: The fraction of the initial weights in the saved model.
        conf: The model's confidence threshold. None chooses it on the validation splits.
        temporal_conf_ratio: The model's `temporal_conf` divided by its `conf`. None keeps the ratio of the initial
            model, or gives 1.1 from scratch.
        cache_scale: Images are cached at up to this multiple of `size`. Crops rarely magnify beyond the default.
        seed: Seeds the weights, the anchors and the augmentation.
        device: None selects CUDA where it is available.
        compile: Whether to use `torch.compile`.
        resume: Whether to continue from the checkpoint in `out`.
        export: Whether to write and check the ONNX files.
    """

    datasets: tuple[DatasetConfig, ...]
    out: Path
    classes: tuple[str, ...] | None = None
    init: str | None = None
    architecture: str | None = None
    teacher: str | None = None
    minutes: Positive = 10.0
    steps: Count | None = None
    batch: Count = 8
    crop: Count = 384
    size: Count | None = None
    learning_rate: Positive | None = None
    schedule: Literal["cosine", "linear"] = "cosine"
    empty_weight: Positive | None = None
    freeze_batch_norm: Flag = False
    activation_noise: NonNegative = 0.0
    init_average_fraction: Fraction = 0.0
    conf: PositiveFraction | None = None
    temporal_conf_ratio: Positive | None = None
    cache_scale: Positive = 1.6
    seed: Annotated[int, Strict(), AfterValidator(_check_non_negative)] = 0
    device: Literal["cpu", "cuda"] | None = None
    compile: Flag = False
    resume: Flag = False
    export: Flag = True
    mosaic: MosaicConfig = MosaicConfig()
    photometric: PhotometricConfig = PhotometricConfig()
    assigner: AssignerConfig = AssignerConfig()
    loss: LossConfig = LossConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    hard_negatives: HardNegativeConfig = HardNegativeConfig()

    def __post_init__(self) -> None:
        if self.architecture is not None and self.architecture not in ARCHITECTURES:
            raise ValueError(f"unknown architecture {self.architecture!r}: choose from {', '.join(ARCHITECTURES)}")
        if self.crop % ALIGNMENT or self.crop < 2 * ALIGNMENT:
            raise ValueError(f"crop must be a multiple of {ALIGNMENT}, and at least {2 * ALIGNMENT}, got {self.crop}")
        for name in ("freeze_batch_norm", "init_average_fraction"):
            if self.is_from_scratch and getattr(self, name):
                raise ValueError(f"{name} requires init, but architecture {self.architecture!r} trains from scratch")
        if not self.datasets:
            raise ValueError("datasets must contain at least one dataset")
        for dataset in self.datasets:
            if dataset.weight is None and any(other.weight for other in self.datasets):
                raise ValueError(f"{dataset.path} has no weight: give a weight to every dataset, or to none")
            if not dataset.is_supervised and not (self.teacher and dataset.teacher_weight):
                raise ValueError(f"{dataset.path}: label_weight 0 requires a teacher and a positive teacher_weight")

    @property
    def is_from_scratch(self) -> bool:
        return bool(self.architecture and not self.init)

    @property
    def peak_learning_rate(self) -> float:
        """Fine-tuning and model expansion default to lower rates, so that the initial weights are not forgotten."""
        if not self.architecture:
            return self.learning_rate or 3e-4
        return self.learning_rate or (2e-3 if self.init else 8e-3)

    def compute_progress(self, step_count: int, elapsed_seconds: float) -> float:
        """Return the fraction of the budget that is spent, from 0 to 1."""
        return min(1.0, step_count / self.steps if self.steps else elapsed_seconds / (60 * self.minutes))
