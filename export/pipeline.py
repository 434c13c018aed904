"""The export workflow: trace a model, calibrate it, build its ONNX files, validate them and write them."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from edgeheads.export import validation
from edgeheads.export.calibration import collect_activation_statistics
from edgeheads.export.float_model import build_float_model
from edgeheads.export.ort_int8 import build_ort_int8_model
from edgeheads.export.tensorrt_int8 import build_tensorrt_int8_model, format_trtexec_command
from edgeheads.export.tracing import trace_layers
from edgeheads.imaging import ImageArray, read_image
from edgeheads.inference.preprocess import preprocess_full_frame
from edgeheads.labels import Sample
from edgeheads.model.artifacts import MANIFEST_FILE, ONNX_FILES, TENSORRT_INT8_FILE, WEIGHTS_FILE
from edgeheads.model.manifest import Manifest
from edgeheads.model.network import load_network
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import check_writable, staging_directory, write_atomically
from edgeheads.utils.progress import ProgressCallback, report_progress
from edgeheads.utils.sampling import select_evenly
from edgeheads.utils.text import escape_control_characters, format_count

TARGETS = ("cpu", "jetson")
_MAX_CALIBRATION_IMAGES = 128
_MAX_VALIDATION_IMAGES = 300

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    """The result of an export. `str` formats it as a table.

    Attributes:
        output_directory: Where the files were written.
        accuracy: The accuracy of each ONNX file, by file name.
        image_count: The number of validation images.
        head_count: The number of labeled heads in them.
        trtexec: The commands that build TensorRT engines, for the "jetson" target.
    """

    output_directory: Path
    accuracy: dict[str, validation.Accuracy]
    image_count: int
    head_count: int
    trtexec: tuple[str, ...]

    def __str__(self) -> str:
        coverage = f"{format_count(self.image_count, 'image')} with {format_count(self.head_count, 'labeled head')}"
        lines = [f"Wrote {escape_control_characters(str(self.output_directory))}, checked on {coverage}"]
        lines.append(f"{'file':<18}{'MB':>6}{'AP50':>8}{'agreement':>11}")
        for name, result in self.accuracy.items():
            ap50 = "-" if result.ap50 is None else f"{result.ap50:.3f}"
            megabytes = (self.output_directory / name).stat().st_size / 1e6
            lines.append(f"{name:<18}{megabytes:>6.1f}{ap50:>8}{result.agreement:>11.3f}")
        if self.trtexec:
            lines += ["To build an engine yourself, run one of these on the Jetson:", *self.trtexec]
        return "\n".join(lines)


def export_model(
    model_directory: Path,
    samples: list[Sample],
    target: str = "cpu",
    check: list[Sample] | None = None,
    output: Path | None = None,
    *,
    on_progress: ProgressCallback | None = None,
) -> Report:
    """Write a model's fp32.onnx, fp16.onnx and int8.onnx, if they pass validation.

    Args:
        model_directory: The model directory.
        samples: The INT8 calibration images, of which up to 128 are used. Unreadable images are logged and skipped.
        target: "cpu", or "jetson", which adds jetson-int8.onnx.
        check: The validation images, of which up to 300 are used. The default is `samples`.
        output: The output directory, which also receives a copy of the manifest and weights.
            The default is `model_directory`.
        on_progress: Called as calibration and validation proceed, with counts of images.

    Returns:
        The files that were written, and their accuracy.

    Raises:
        InputError: An argument is invalid, no image is readable, or `output` contains another model.
        ExportError: A model failed validation. No file is changed.
    """
    if target not in TARGETS:
        raise InputError(f"target must be {' or '.join(TARGETS)}, not {target!r}")
    if not samples:
        raise InputError("samples must contain at least one calibration image, but is empty")
    output_directory = output or model_directory
    manifest, network = Manifest.load(model_directory), load_network(model_directory)
    check_writable(output_directory, is_directory=True)
    file_contents = _read_missing_model_files(model_directory, output_directory)
    layers = trace_layers(network)
    read_errors: dict[Path, InputError] = {}

    def read_with_progress(subset: list[Sample], description: str) -> Iterator[tuple[Sample, ImageArray]]:
        return _read_images(report_progress(subset, len(subset), description, on_progress), read_errors)

    calibration_images = read_with_progress(select_evenly(samples, _MAX_CALIBRATION_IMAGES), "Calibrating")
    calibration_inputs = (preprocess_full_frame(image, manifest.size) for _, image in calibration_images)
    statistics = collect_activation_statistics(layers, manifest, calibration_inputs)
    validation.check_activation_ranges(statistics)

    models = {
        ONNX_FILES["fp32"]: build_float_model(layers, manifest),
        ONNX_FILES["fp16"]: build_float_model(layers, manifest, half=True),
        ONNX_FILES["int8"]: build_ort_int8_model(layers, manifest, statistics),
    }
    # An existing TensorRT file is always rebuilt, since it could otherwise keep serving stale weights.
    if target == "jetson" or (output_directory / TENSORRT_INT8_FILE).exists():
        models[TENSORRT_INT8_FILE] = build_tensorrt_int8_model(layers, manifest, statistics)

    tensorrt_files = [name for name in (ONNX_FILES["fp16"], TENSORRT_INT8_FILE) if name in models]
    for name in tensorrt_files:
        validation.check_tensorrt_rules(name, models[name])
    validation_samples = select_evenly(check or samples, _MAX_VALIDATION_IMAGES)
    _, first_image = next(_read_images(validation_samples, read_errors))
    validation.check_reference_parity(models[ONNX_FILES["fp32"]], network, manifest, first_image)
    validation.check_integer_convolutions(models[ONNX_FILES["int8"]], layers)
    validation_images = read_with_progress(validation_samples, "Checking")
    accuracy, measured_samples = validation.measure_accuracy(models, manifest, validation_images)
    head_count = sum(len(sample.boxes) for sample in measured_samples)
    validation.check_accuracy(accuracy, head_count)

    for error in read_errors.values():
        log.warning("skipped %s", error)
    file_contents |= {name: model.SerializeToString() for name, model in models.items()}
    with staging_directory(output_directory) as staging_path:  # a full disk must not leave old and new files mixed
        for name, data in file_contents.items():
            write_atomically(staging_path / name, data)
    engine_sources = tensorrt_files if target == "jetson" else []
    commands = tuple(format_trtexec_command(output_directory / name, manifest.size) for name in engine_sources)
    return Report(output_directory, accuracy, len(measured_samples), head_count, commands)


def _read_images(samples: Iterable[Sample], read_errors: dict[Path, InputError]) -> Iterator[tuple[Sample, ImageArray]]:
    """Yield the readable samples with their images, and record the others in `read_errors`.

    One corrupt image must not fail the export that ends a training run, so this raises only if none is readable.
    """
    read_count = 0
    for sample in samples:
        try:
            image = read_image(sample.path)
        except InputError as error:
            read_errors[sample.path] = error
        else:
            read_count += 1
            yield sample, image
    if not read_count:
        raise InputError(f"none of the images can be read: {read_errors[sample.path]}")


def _read_missing_model_files(model_directory: Path, output_directory: Path) -> dict[str, bytes]:
    """Return the manifest and weights that `output_directory` lacks. Raise if it contains another model's files."""
    missing_files, conflicting_names = {}, []
    for name in (WEIGHTS_FILE, MANIFEST_FILE):
        data = (model_directory / name).read_bytes()
        if not (output_directory / name).exists():
            missing_files[name] = data
        elif (output_directory / name).read_bytes() != data:
            conflicting_names.append(name)
    if WEIGHTS_FILE in missing_files:  # then nothing shows that existing ONNX files came from these weights
        onnx_names = (*ONNX_FILES.values(), TENSORRT_INT8_FILE)
        conflicting_names += [name for name in onnx_names if (output_directory / name).exists()]
    if conflicting_names:
        raise InputError(
            f"{output_directory} contains another model's {conflicting_names[0]}: choose another output directory"
        )
    return missing_files
