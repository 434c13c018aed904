"""INT8 calibration: per-channel statistics of the FP32 network's activations on real images."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import onnx

from edgeheads.backends.ort_session import create_cpu_session
from edgeheads.environment.opencv import cv2
from edgeheads.export.float_model import build_float_model
from edgeheads.export.tracing import FloatArray, Layer
from edgeheads.imaging import ImageArray, read_image
from edgeheads.model.artifacts import ONNX_INPUT_NAME
from edgeheads.model.box_coder import LOGIT_INDEX, OUTPUT_COLUMNS
from edgeheads.model.manifest import Manifest
from edgeheads.samples import PORTRAIT

_MIN_FOREGROUND_LOGIT = -3.0  # below a score of 0.05, box deltas are untrained and would only widen the range
_PORTRAIT_GRID_SIDE = 384  # pixels


@dataclass(frozen=True)
class ActivationStatistics:
    """Per-channel statistics by tensor name. Every range includes 0.

    The range of an output layer has one entry per output column, and covers only foreground rows.
    """

    minimum: dict[str, FloatArray]
    maximum: dict[str, FloatArray]
    mean: dict[str, FloatArray]


def collect_activation_statistics(
    layers: list[Layer], manifest: Manifest, inputs: Iterable[ImageArray]
) -> ActivationStatistics:
    """Run the FP32 network on `inputs` and on the bundled portrait, and measure every layer's output.

    Args:
        layers: The traced network.
        manifest: The model's manifest.
        inputs: Preprocessed (H, W, 3) uint8 network inputs.
    """
    model = build_float_model(layers, manifest)
    layer_names = [layer.name for layer in layers]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in layer_names)
    session = create_cpu_session(model)
    minima: dict[str, list[FloatArray]] = defaultdict(list)
    maxima: dict[str, list[FloatArray]] = defaultdict(list)
    means: dict[str, list[FloatArray]] = defaultdict(list)
    for image in chain(inputs, _generate_portrait_grids()):
        means[ONNX_INPUT_NAME].append(image[::8, ::8].mean((0, 1)).astype(np.float32))
        for layer, activation in zip(layers, session.run(layer_names, {ONNX_INPUT_NAME: image[None]}), strict=True):
            values = activation.reshape(activation.shape[1], -1)
            means[layer.name].append(values.mean(1))
            if layer.is_output:
                rows = values.T.reshape(-1, OUTPUT_COLUMNS)
                values = rows[rows[:, LOGIT_INDEX] > _MIN_FOREGROUND_LOGIT].T
            minima[layer.name].append(values.min(1, initial=0))
            maxima[layer.name].append(values.max(1, initial=0))
    return ActivationStatistics(
        minimum={name: np.min(values, 0) for name, values in minima.items()},
        maximum={name: np.max(values, 0) for name, values in maxima.items()},
        mean={name: np.mean(values, 0, np.float32) for name, values in means.items()},
    )


def _generate_portrait_grids() -> Iterator[ImageArray]:
    """Yield well-lit heads at four sizes. Ranges from an empty or dark room alone would clip a person's activations."""
    portrait = read_image(PORTRAIT)
    for column_count in (8, 4, 2, 1):
        side = _PORTRAIT_GRID_SIDE // column_count
        resized = cv2.resize(portrait, (side, side), interpolation=cv2.INTER_AREA)
        yield np.tile(resized, (column_count, column_count, 1))
