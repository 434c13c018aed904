"""The accuracy of the bundled models, through `Detector`.

python benchmarks/accuracy.py DATA [--models nano my-model] [--test]

DATA is the directory of image datasets. Everything is measured on val splits. `--test` scores SCUT-HEAD's test splits
instead: run it once for a finished model, and never use it for model selection.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edgeheads import Detections, Detector
from edgeheads.evaluation import Metrics, score
from edgeheads.evaluation.evaluator import EVALUATION_CONF
from edgeheads.export.pipeline import export_model
from edgeheads.imaging import ImageArray, read_image
from edgeheads.labels import Sample, load_labels
from edgeheads.model.artifacts import BUNDLED_MODELS, TENSORRT_INT8_FILE, resolve_model_directory
from edgeheads.utils.concurrency import get_default_worker_count, map_ordered
from support.reporting import describe_hardware, print_table

SCUT = ("scut-a", "scut-b")
PUBLISHED_LABELS = (*SCUT, "hardhat")
MODEL_LABELED = ("street", "everyday")
LARGE_SIZE = 960


@dataclass(frozen=True)
class Variant:
    detector: Detector
    transform: Callable[[ImageArray], ImageArray] = lambda image: image


def convert_to_gray(image: ImageArray) -> ImageArray:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def darken(image: ImageArray) -> ImageArray:
    return np.rint(image / 4).astype(np.uint8)


def evaluate_variants(samples: list[Sample], variants: dict[str, Variant]) -> dict[str, Metrics]:
    """Return the metrics of each variant. Each image is decoded once for all of them."""

    def detect_sample(sample: Sample) -> list[Detections]:
        image = read_image(sample.path)
        return [variant.detector(variant.transform(image), conf=EVALUATION_CONF) for variant in variants.values()]

    all_detections = zip(*map_ordered(detect_sample, samples, get_default_worker_count()), strict=True)
    return {
        name: score(samples, detections, variants[name].detector.conf)
        for name, detections in zip(variants, all_detections, strict=True)
    }


def export_jetson_int8(model: str, data: Path, temporary_directory: Path) -> Path:
    """Export the Jetson INT8 file, which is not bundled, with calibration on the train splits."""
    train = [sample for name in (*PUBLISHED_LABELS, *MODEL_LABELED) for sample in load_labels(data / name, "train")]
    return (
        export_model(resolve_model_directory(model), train, "jetson", output=temporary_directory).output_directory
        / TENSORRT_INT8_FILE
    )


def report_accuracy(model: str, data: Path, split: str) -> None:
    int8 = Detector(model, "cpu", threads=1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        variants = {
            "INT8": Variant(int8),
            "FP32": Variant(Detector(model, "cpu", "fp32", threads=1)),
            "Jetson": Variant(Detector(export_jetson_int8(model, data, Path(temporary_directory)), "cpu", threads=1)),
        }
    large_variant = {"large": Variant(Detector(model, "cpu", size=LARGE_SIZE, threads=1))}
    transformed_variants = {"grayscale": Variant(int8, convert_to_gray), "quarter brightness": Variant(int8, darken)}
    results = {}
    for name in SCUT if split == "test" else (*PUBLISHED_LABELS, *MODEL_LABELED):
        extra = (large_variant if name in SCUT else {}) | (
            transformed_variants if (name, split) == ("scut-b", "val") else {}
        )
        results[name] = evaluate_variants(load_labels(data / name, split), variants | extra)
    print_table(
        f"{model}, {split} splits, INT8 at size {int8.size}; F1, recall and count bias at confidence {int8.conf}",
        ["Dataset", "AP50", "AP50-95", "F1", "Recall", "Count bias", "FP32 AP50", "Lost in INT8", "Lost in Jetson INT8"]
        + [f"AP50 at {LARGE_SIZE}", f"F1 at {LARGE_SIZE}"],
        [
            [f"{name} (model-labelled)" if name in MODEL_LABELED else name, *_format_cells(results[name])]
            for name in results
        ],
    )
    if split == "val":
        empty = evaluate_variants(load_labels(data / "empty", split), {"INT8": variants["INT8"]})["INT8"]
        scut_b = results["scut-b"]
        rows = [
            ["False positives per 100 images of empty", f"{empty.false_per_image * 100:.1f}"],
            [
                "Recall at that confidence, mean over the datasets",
                float(np.mean([metrics["INT8"].recall for metrics in results.values()])),
            ],
            *(
                [f"AP50 lost on scut-b in {name}", scut_b["INT8"].ap50 - scut_b[name].ap50]
                for name in transformed_variants
            ),
        ]
        print_table(f"{model}, INT8, val splits: robustness", ["Metric", "Value"], rows)


def _format_cells(results: dict[str, Metrics]) -> Iterator[object]:
    int8, fp32 = results["INT8"], results["FP32"]
    yield from (int8.ap50, int8.ap50_95, int8.f1, int8.recall, f"{int8.count_bias * int8.images / int8.heads:+.1%}")
    yield from (fp32.ap50, *(f"{fp32.ap50 - results[name].ap50:.4f}" for name in ("INT8", "Jetson")))
    yield from (results["large"].ap50, results["large"].f1) if "large" in results else ("", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", default=BUNDLED_MODELS)
    parser.add_argument("--test", action="store_true", help="score SCUT-HEAD's test splits")
    options = parser.parse_args()
    cv2.setNumThreads(1)  # images are processed in parallel instead
    print(describe_hardware("onnxruntime"))
    for model in options.models:
        report_accuracy(model, options.data, "test" if options.test else "val")


if __name__ == "__main__":
    main()
