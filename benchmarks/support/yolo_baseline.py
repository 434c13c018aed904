"""The speed baseline: Ultralytics YOLO26n with one class, as FP32 and INT8 ONNX files with random weights."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeheads.environment.dependencies import import_onnxruntime

onnxruntime = import_onnxruntime()
CACHE_DIRECTORY = Path(tempfile.gettempdir()) / "edgeheads-benchmarks"
CACHE_DIRECTORY.mkdir(exist_ok=True)
# Offline, Ultralytics sends no analytics. It must not install packages or touch the user's settings either.
os.environ.update(
    YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=str(CACHE_DIRECTORY)
)


def get_yolo_onnx_path(height: int, width: int, precision: str = "fp32") -> Path:
    """Return the path of the fused network for one padded input size. It is exported on first use."""
    path = CACHE_DIRECTORY / f"yolo26n-{metadata.version('ultralytics')}-{height}x{width}-{precision}.onnx"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as temporary_directory:
            temporary_path = Path(temporary_directory) / "yolo26n.onnx"
            if precision == "fp32":
                _export_fp32(temporary_path, height, width)
            else:
                _quantize_int8(get_yolo_onnx_path(height, width), temporary_path, height, width)
            temporary_path.replace(path)
    return path


def create_yolo_session(height: int, width: int, precision: str = "fp32", threads: int = 1) -> Any:
    """Return a session of the network alone. Its input is `images`: (1, 3, height, width) float32."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Spinning idle threads would take a core from the next timed call.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(
        str(get_yolo_onnx_path(height, width, precision)), options, ["CPUExecutionProvider"]
    )


def create_yolo_predictor(
    height: int, width: int, precision: str = "fp32", threads: int = 1
) -> Callable[[NDArray[np.uint8]], Any]:
    """Return Ultralytics' `predict` for one BGR frame, limited to `threads` threads."""
    import torch

    model = _import_ultralytics().YOLO(str(get_yolo_onnx_path(height, width, precision)), task="detect")

    def predict(image: NDArray[np.uint8]) -> Any:
        return model.predict(image, imgsz=(height, width), device="cpu", verbose=False)[0]

    predict(np.zeros((height, width, 3), np.uint8))
    # `predict` has no thread setting, so its session is replaced with an equivalent one.
    backend = model.predictor.model.backend
    assert isinstance(backend.session, onnxruntime.InferenceSession)
    backend.session = create_yolo_session(height, width, precision, threads)
    torch.set_num_threads(threads)
    return predict


def _import_ultralytics() -> Any:
    import ultralytics

    ultralytics.settings.update(sync=False)
    return ultralytics


def _export_fp32(path: Path, height: int, width: int) -> None:
    import torch

    ultralytics = _import_ultralytics()
    torch.manual_seed(0)
    model = ultralytics.YOLO("yolo26n.yaml", task="detect")
    network = ultralytics.nn.tasks.DetectionModel("yolo26n.yaml", nc=1, verbose=False)
    # Default batch norms give equal biases and vanishing activations, which would leave convolutions unquantized.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.normal_(module.bias, std=0.1)
    with torch.no_grad():
        network.train()(torch.rand(2, 3, 128, 128))
    network.args, network.task, network.pt_path = model.model.args, "detect", str(path.with_suffix(".pt"))
    model.model = network.eval()
    model.export(format="onnx", imgsz=(height, width), simplify=False, opset=17, device="cpu")


def _quantize_int8(source: Path, path: Path, height: int, width: int) -> None:
    from onnxruntime import quantization

    class RandomCalibrationReader(quantization.CalibrationDataReader):
        frames = iter(np.random.default_rng(0).random((2, 1, 3, height, width), np.float32))

        def get_next(self) -> dict[str, NDArray[np.float32]] | None:
            return next(({"images": frame} for frame in self.frames), None)

    quantization.quant_pre_process(source, path, skip_symbolic_shape=True)
    quantization.quantize_static(
        path, path, RandomCalibrationReader(), quantization.QuantFormat.QDQ, per_channel=True,
        activation_type=quantization.QuantType.QUInt8, weight_type=quantization.QuantType.QInt8,
    )  # fmt: skip
