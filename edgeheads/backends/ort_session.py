"""ONNX Runtime session setup, for the backends and for export."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgeheads.environment.dependencies import import_onnxruntime
from edgeheads.utils.concurrency import get_default_worker_count

if TYPE_CHECKING:
    import onnx

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"
TENSORRT_PROVIDER = "TensorrtExecutionProvider"

_LOG_SEVERITY_FATAL = 4


def create_cpu_session(
    model: bytes | onnx.ModelProto, optimized_model_path: Path | None = None, *, threads: int | None = None
) -> Any:
    """Create a session on the CPU execution provider. ONNX Runtime's exceptions propagate.

    Args:
        model: The ONNX model, serialized or not.
        optimized_model_path: Where to save the optimized graph, which is the one that ONNX Runtime executes.
        threads: The number of intra-op threads. None selects the default worker count.

    Returns:
        An `onnxruntime.InferenceSession`.
    """
    runtime = import_onnxruntime()
    session_options = runtime.SessionOptions()
    session_options.intra_op_num_threads = threads or get_default_worker_count()
    # Spinning threads would occupy the cores that decoding and tracking run on.
    session_options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Errors are raised as well as logged. The warnings, about missing FP16 kernels and about the portability of an
    # optimized graph, are expected.
    session_options.log_severity_level = _LOG_SEVERITY_FATAL
    if optimized_model_path:
        session_options.optimized_model_filepath = str(optimized_model_path)
    data = model if isinstance(model, bytes) else model.SerializeToString()
    return runtime.InferenceSession(data, session_options, providers=[CPU_PROVIDER])


def create_gpu_session(model: bytes, provider: str, provider_options: dict[str, str], *, optimize_graph: bool) -> Any:
    """Create a session that runs every node on `provider`. By default ONNX Runtime would warn and use the CPU.

    Args:
        model: The serialized ONNX model.
        provider: The name of the execution provider.
        provider_options: The options of that provider.
        optimize_graph: Whether ONNX Runtime may rewrite the graph before the provider receives it.

    Returns:
        An `onnxruntime.InferenceSession` with CPU fallback disabled.

    Raises:
        RuntimeError: The provider did not load. ONNX Runtime's own exceptions also propagate.
    """
    runtime = import_onnxruntime()
    session_options = runtime.SessionOptions()
    session_options.intra_op_num_threads = 1  # no node runs on the CPU
    session_options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    if not optimize_graph:
        session_options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(
        model, session_options, providers=[(provider, provider_options)], enable_fallback=0
    )
    if session.get_providers()[0] != provider:
        raise RuntimeError(f"{provider} did not load")
    session.disable_fallback()
    return session
