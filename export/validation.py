"""The checks that every exported model must pass before it is written."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch

from edgeheads.backends.ort_session import create_cpu_session
from edgeheads.evaluation import score
from edgeheads.evaluation.evaluator import EVALUATION_CONF
from edgeheads.export.calibration import ActivationStatistics
from edgeheads.export.tensorrt_rules import find_violations
from edgeheads.export.tracing import FloatArray, Layer
from edgeheads.imaging import ImageArray
from edgeheads.inference.letterbox import letterbox
from edgeheads.inference.predictor import Predictor
from edgeheads.inference.preprocess import preprocess_full_frame
from edgeheads.inference.tiling import plan_full_frame_region
from edgeheads.labels import Sample
from edgeheads.model.artifacts import ONNX_FILES, ONNX_INPUT_NAME, ONNX_OUTPUT_NAME
from edgeheads.model.box_coder import LOGIT_INDEX, decode_boxes, decode_scores
from edgeheads.model.manifest import Manifest
from edgeheads.model.network import Network
from edgeheads.model.priors import generate_priors
from edgeheads.ops.boxes import box_iou
from edgeheads.structures.detections import Detections
from edgeheads.utils.errors import EdgeheadsError

BASELINE_FILE = ONNX_FILES["fp32"]

_REFERENCE_RELATIVE_TOLERANCE = 1e-4  # of the largest absolute output
_MIN_REFERENCE_MAGNITUDE = 10  # a background logit; keeps the tolerance from vanishing for outputs near 0
_SECOND_INPUT_SIZE = 96  # the long side, in pixels, of the parity check's second input
_MIN_AGREEMENT_SCORE = 0.05  # box deltas are untrained below this score
_MIN_AGREEMENT_CONF_RATIO = 0.5  # of the model's `conf`


class ExportError(EdgeheadsError):
    """An exported model failed a check, and no file was written."""


@dataclass(frozen=True)
class AccuracyLimits:
    """How much accuracy an exported model may lose relative to FP32.

    Attributes:
        max_ap50_loss: The limit on a large dataset.
        ap50_noise_coefficient: Rounding moves boxes near the IoU threshold across it in both directions, so among N
            heads AP50 varies in proportion to 1 / sqrt(N). If each head flips with probability p, the standard
            deviation is about sqrt(p / N), and 0.3 is three standard deviations at p = 1%.
        min_agreement: An empirical limit. The bundled models' files exceed 0.85, and logits that are all too low by
            1.5 fail.
    """

    max_ap50_loss: float = 0.01
    ap50_noise_coefficient: float = 0.3
    min_agreement: float = 0.75

    def compute_ap50_tolerance(self, head_count: int) -> float:
        """Return the accepted AP50 loss on `head_count` labeled heads. By default, noise dominates below 900."""
        return max(self.max_ap50_loss, self.ap50_noise_coefficient / math.sqrt(head_count))


ACCURACY_LIMITS = AccuracyLimits()


@dataclass(frozen=True)
class Accuracy:
    """The accuracy of one exported model.

    Attributes:
        ap50: None if the images have no labeled heads.
        agreement: The similarity of its scores and boxes to those of FP32, from 0 to 1.
    """

    ap50: float | None
    agreement: float


class _RecordingBackend:
    """Runs an in-memory model on the CPU, and keeps the latest output for each input shape."""

    max_batch_size = 1

    def __init__(self, model: onnx.ModelProto, manifest: Manifest) -> None:
        self.manifest = manifest
        self.outputs: dict[tuple[int, ...], FloatArray] = {}
        self._session = create_cpu_session(model)

    def __call__(self, batch: ImageArray) -> FloatArray:
        raw: FloatArray = self._session.run([ONNX_OUTPUT_NAME], {ONNX_INPUT_NAME: batch})[0]
        self.outputs[batch.shape[1:3]] = raw
        return raw


def check_activation_ranges(statistics: ActivationStatistics) -> None:
    """Raise `ExportError` if an activation is not finite in FP16.

    A CPU runs FP16 models in FP32, so running one here would not reveal an overflow.
    """
    for name, maximum in statistics.maximum.items():
        abs_max = np.maximum(maximum, -statistics.minimum[name]).max()
        if not abs_max < np.finfo(np.float16).max:
            raise ExportError(f"layer {name} reaches {abs_max:g}, which overflows FP16: did the training diverge?")


def check_reference_parity(model: onnx.ModelProto, network: Network, manifest: Manifest, image: ImageArray) -> None:
    """Raise `ExportError` if the FP32 `model` differs from the unfused `network`, at two batch sizes and shapes."""
    backend = _RecordingBackend(model, manifest)
    transposed = letterbox(image, _SECOND_INPUT_SIZE)[0].swapaxes(0, 1)
    for batch in (preprocess_full_frame(image, manifest.size)[None], np.stack([transposed, transposed[::-1]])):
        with torch.inference_mode():
            expected = network(torch.tensor(batch)).numpy()
        error = np.abs(backend(batch) - expected).max()
        tolerance = _REFERENCE_RELATIVE_TOLERANCE * max(_MIN_REFERENCE_MAGNITUDE, np.abs(expected).max())
        if not error <= tolerance:
            raise ExportError(
                f"{BASELINE_FILE} differs from the PyTorch reference by {error:.3g}, and the limit is {tolerance:.3g}"
            )


def check_integer_convolutions(model: onnx.ModelProto, layers: list[Layer]) -> None:
    """Raise `ExportError` unless every convolution is quantized in ONNX Runtime's optimized graph of `model`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        optimized_path = Path(temporary_directory) / "optimized.onnx"
        create_cpu_session(model, optimized_path)
        quantized_count = sum(node.op_type == "QLinearConv" for node in onnx.load(optimized_path).graph.node)
    expected_count = sum(layer.kind == "conv" for layer in layers)
    if quantized_count != expected_count:
        raise ExportError(f"only {quantized_count} of {expected_count} convolutions run in integers")


def check_tensorrt_rules(file_name: str, model: onnx.ModelProto) -> None:
    """Raise `ExportError`, naming `file_name`, if `model` violates one of TensorRT's rules."""
    onnx.checker.check_model(model, full_check=True)
    if violations := find_violations(model):
        raise ExportError(f"{file_name} violates TensorRT's rules: {'; '.join(violations)}")


def measure_accuracy(
    models: dict[str, onnx.ModelProto], manifest: Manifest, images: Iterable[tuple[Sample, ImageArray]]
) -> tuple[dict[str, Accuracy], list[Sample]]:
    """Measure each model's AP50 and its agreement with FP32. Agreement needs no labels, and detects shifted scores.

    Args:
        models: The models by file name, including `BASELINE_FILE`.
        manifest: Their manifest.
        images: Each sample with its decoded image.

    Returns:
        The results by file name, and the samples that they cover.
    """
    backends = {name: _RecordingBackend(model, manifest) for name, model in models.items()}
    predictors = {name: Predictor(backend, manifest.size, tile=False) for name, backend in backends.items()}
    detections: dict[str, list[Detections]] = {name: [] for name in models}
    # Both sums start at one perfect match, so that a few low-confidence rows cannot determine the result.
    agreement_sums = {name: np.ones(2) for name in models}
    samples = []
    for sample, image in images:
        samples.append(sample)
        input_shape = plan_full_frame_region(image.shape[0], image.shape[1], manifest.size).input_shape
        outputs = {}
        for name, backend in backends.items():
            backend.outputs.clear()
            detections[name] += predictors[name].predict([image], EVALUATION_CONF)
            outputs[name] = backend.outputs[input_shape][0]
        for name, raw in outputs.items():
            agreement_sums[name] += _compute_agreement_terms(outputs[BASELINE_FILE], raw, manifest, input_shape)
    has_labels = any(len(sample.boxes) for sample in samples)
    accuracy = {
        name: Accuracy(
            ap50=score(samples, detections[name], manifest.conf).ap50 if has_labels else None,
            agreement=float(numerator / denominator),
        )
        for name, (numerator, denominator) in agreement_sums.items()
    }
    return accuracy, samples


def check_accuracy(accuracy: dict[str, Accuracy], head_count: int) -> None:
    """Compare the results of `measure_accuracy` with `ACCURACY_LIMITS`.

    Args:
        accuracy: The results by file name, including `BASELINE_FILE`.
        head_count: The number of labeled heads that AP50 was measured on.

    Raises:
        ExportError: A model loses too much AP50, or its agreement with FP32 is too low.
    """
    baseline_ap50, min_agreement = accuracy[BASELINE_FILE].ap50, ACCURACY_LIMITS.min_agreement
    for name, result in accuracy.items():
        if (
            baseline_ap50 is not None
            and result.ap50 is not None
            and baseline_ap50 - result.ap50 > ACCURACY_LIMITS.compute_ap50_tolerance(head_count)
        ):
            raise _create_accuracy_error(name, f"AP50 falls from {baseline_ap50:.3f} to {result.ap50:.3f}")
        if not result.agreement >= min_agreement:
            reason = f"its agreement with FP32 is {result.agreement:.2f}, below {min_agreement}"
            raise _create_accuracy_error(name, reason)


def _create_accuracy_error(file_name: str, reason: str) -> ExportError:
    return ExportError(f"{file_name} loses accuracy: {reason}. Calibrate on more images like the validation images")


def _compute_agreement_terms(
    baseline_raw: FloatArray, raw: FloatArray, manifest: Manifest, input_shape: tuple[int, int]
) -> tuple[float, float]:
    """Return the sum of the lower score times the IoU, and the sum of the higher score, of two (priors, 5) outputs."""
    outputs = np.stack([baseline_raw, raw])
    scores = decode_scores(outputs[..., LOGIT_INDEX])
    # Rows far below the default `conf` never become detections, and a blank wall can have thousands of them. The
    # negated comparison keeps NaN rows, so that they fail the check.
    min_score = max(manifest.conf * _MIN_AGREEMENT_CONF_RATIO, _MIN_AGREEMENT_SCORE)
    indices = np.flatnonzero(~(scores.max(0) < min_score))
    priors = generate_priors(manifest.architecture, manifest.anchors, *input_shape)
    iou = box_iou(*decode_boxes(outputs[:, indices], priors[indices]))
    return (scores[:, indices].min(0) * iou).sum(), scores[:, indices].max(0).sum()
