"""The fused MDC kernel against cuDNN and torch.compile, and the triton backend against eager PyTorch.

    python benchmarks/gpu.py                    # both sections
    python benchmarks/gpu.py kernel --compile   # the kernel section, without torch.compile
    python benchmarks/gpu.py --small            # a smoke test: tiny shapes under Triton's interpreter

Parity is checked first, and a mismatch ends the run. The kernel section needs only torch and triton. The frame section
also needs the base dependencies and the C++ extension: python setup.py build_ext --inplace
"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parents[1]))  # edgeheads need not be installed

SECTIONS = ("kernel", "frame")
COMPILE_MODES = ("default", "max-autotune-no-cudagraphs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("section", nargs="?", choices=SECTIONS, help="run only this section")
    parser.add_argument("--small", action="store_true", help="needs no GPU; its times are meaningless")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16], help="batch sizes")
    parser.add_argument("--compile", nargs="*", choices=COMPILE_MODES, help="torch.compile modes (default: both)")
    parser.add_argument("--compile-seconds", type=float, default=120, help="the timeout of all torch.compile runs")
    parser.add_argument(
        "--models", nargs="+", help="for the frame section: names or directories (default: all bundled)"
    )
    arguments = parser.parse_args()
    if arguments.small:  # triton and torch read these at import
        os.environ.update(TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")

    import torch

    from support import gpu_cases, gpu_kernel, gpu_timing

    if not arguments.small and not torch.cuda.is_available():
        sys.exit("PyTorch detects no CUDA GPU; --small runs without one")
    device = torch.device("cpu" if arguments.small else "cuda")
    print(gpu_timing.describe_gpu(), flush=True)
    if arguments.section != "frame":
        cases = gpu_cases.list_model_cases(arguments.batches)
        modes = arguments.compile if arguments.compile is not None else [] if arguments.small else COMPILE_MODES
        if arguments.small:
            narrow_cases = [case for case in cases if case.batch_size == 1 and case.branch_channels <= 64]
            cases = [case._replace(height=3, width=5) for case in narrow_cases[::2]]
        gpu_kernel.report_kernel_times(cases, device, modes, arguments.compile_seconds)
    if arguments.section != "kernel":
        from edgeheads.model.artifacts import BUNDLED_MODELS
        from support import gpu_frame

        gpu_frame.report_frame_times(arguments.models or BUNDLED_MODELS[: 1 if arguments.small else None], device)


if __name__ == "__main__":
    main()
