"""The kernel section of gpu.py: one MDC block, fused and in each implementation that PyTorch offers."""

from __future__ import annotations

import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from edgeheads.kernels.mdc import FusedMDC
from edgeheads.utils.concurrency import count_usable_cores
from support import gpu_cases
from support.gpu_cases import Block, Case, check_parity
from support.gpu_timing import format_microseconds, time_eagerly, time_in_graph
from support.reporting import print_table

ROUND_COUNT = 3
WORKER_MEMORY_BYTES = 4 << 30  # torch, its compiler and a CUDA context
BASELINE_TOLERANCE = 5e-3  # cuDNN may round before adding the bias as well as after


def report_kernel_times(
    cases: Sequence[Case], device: torch.device, compile_modes: Sequence[str], compile_timeout_seconds: float
) -> None:
    """Check the parity of every case on `device`, and print the tables of CUDA graph and eager latencies."""
    errors = [_check_fused_block(case, device) for case in cases]
    print(f"Parity with FP32 on {len(cases)} shapes: relative error at most {max(errors):.1e}", flush=True)
    compiled = _precompile_baselines(cases, device, compile_modes, compile_timeout_seconds)
    print_table(
        "Microseconds per block, in CUDA graphs. The speed-up is over the faster of cuDNN and torch.compile.\n"
        "The last two columns run cuDNN's three branches concurrently, on three streams.",
        ("Block", "Fused", "cuDNN", "torch.compile", "Speed-up", "cuDNN, 3 streams", "Over 3 streams"),
        [_measure_graphs(case, device, [mode for mode in compile_modes if (case, mode) in compiled]) for case in cases],
    )
    print_table(
        "Microseconds per block against eager cuDNN, with the fused block launched from Python and replayed.",
        ("Block", "Eager cuDNN", "Fused, eager", "Speed-up", "Fused, graph", "Speed-up"),
        [_measure_eager(case, device) for case in cases if case.batch_size == 1],
    )


def _check_fused_block(case: Case, device: torch.device) -> float:
    x, weights, biases = case.create_tensors(device)
    expected = gpu_cases.run_reference_mdc(x, weights, biases, case.negative_slope)
    actual = FusedMDC(weights, biases, case.negative_slope)(x, gpu_cases.create_nan_output(expected))
    return check_parity(f"the kernel at {case}", actual, expected)


def _measure_graphs(case: Case, device: torch.device, compile_modes: Sequence[str]) -> list[object]:
    x, blocks = _create_blocks(case, device, compile_modes)
    timer = partial(time_in_graph, call_count=30 if case.batch_size == 1 else 10, repeat_count=9)
    times = _time_blocks(blocks, x, timer)
    torch.cuda.empty_cache()
    baselines = [_find_min_time(times, prefix) for prefix in ("cudnn", "compile")]
    fused, multistream = times["fused"], times.get("multistream")
    return [
        case,
        *map(format_microseconds, (fused, *baselines)),
        f"{min(filter(None, baselines)) / fused:.2f}x",
        format_microseconds(multistream),
        f"{multistream / fused:.2f}x" if multistream else "-",
    ]


def _measure_eager(case: Case, device: torch.device) -> list[object]:
    x, blocks = _create_blocks(case, device, [])
    blocks.pop("multistream", None)  # launched from Python, its streams cost more than they save
    call_count, repeat_count = (100, 5) if x.is_cuda else (1, 1)
    times = _time_blocks(blocks, x, partial(time_eagerly, call_count=call_count, repeat_count=repeat_count))
    eager = times.pop("fused")
    cudnn, graph = min(times.values()), time_in_graph(partial(blocks["fused"], x), 30, 9)
    return [case, f"{cudnn:.1f}", f"{eager:.1f}", f"{cudnn / eager:.2f}x", f"{graph:.1f}", f"{cudnn / graph:.1f}x"]


def _compile_block(weights: list[Tensor], biases: list[Tensor], negative_slope: float, mode: str) -> Block:
    torch.backends.cudnn.benchmark = True
    function = torch.compile(gpu_cases.run_sequential_mdc, mode=mode, dynamic=False, fullgraph=True)
    return partial(function, weights=weights, biases=biases, negative_slope=negative_slope)


def _create_blocks(case: Case, device: torch.device, compile_modes: Sequence[str]) -> tuple[Tensor, dict[str, Block]]:
    """Return an input and every implementation of the block, after checking the parity of each."""
    torch.compiler.reset()  # past its recompilation limit, torch.compile falls back to eager silently
    x, weights, biases = case.create_tensors(device)
    negative_slope = case.negative_slope
    blocks: dict[str, Block] = {"fused": FusedMDC(weights, biases, negative_slope)}
    blocks |= gpu_cases.create_cudnn_blocks(weights, biases, negative_slope)
    blocks |= {f"compile {mode}": _compile_block(weights, biases, negative_slope, mode) for mode in compile_modes}
    if x.is_cuda:
        blocks["multistream"] = partial(
            gpu_cases.run_multistream_mdc, weights=weights, biases=biases, negative_slope=negative_slope
        )
    expected = gpu_cases.run_reference_mdc(x, weights, biases, negative_slope)
    for name, block in blocks.items():
        check_parity(f"{name} at {case}", block(x), expected, BASELINE_TOLERANCE)
    return x, blocks


def _time_blocks(blocks: Mapping[str, Block], x: Tensor, timer: Callable[..., float]) -> dict[str, float]:
    """Return median times. The blocks are interleaved, so that a change of clock frequency affects all equally."""
    round_count = ROUND_COUNT if x.is_cuda else 1
    rounds = [{name: timer(partial(block, x)) for name, block in blocks.items()} for _ in range(round_count)]
    return {name: statistics.median(times[name] for times in rounds) for name in blocks}


def _find_min_time(times: Mapping[str, float], prefix: str) -> float | None:
    return min((value for name, value in times.items() if name.startswith(prefix)), default=None)


def _fill_compile_cache(case: Case, device: torch.device, mode: str) -> None:
    from torch._inductor import config

    config.compile_threads = 1  # the worker processes already occupy the cores
    torch.compiler.reset()
    x, weights, biases = case.create_tensors(device)
    _compile_block(weights, biases, case.negative_slope, mode)(x)


def _discard_stderr() -> None:
    """Autotuning prints a table for every convolution. Errors still propagate as exceptions."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def _precompile_baselines(
    cases: Sequence[Case], device: torch.device, modes: Sequence[str], timeout_seconds: float
) -> set[tuple[Case, str]]:
    """Fill torch.compile's disk cache from several processes, and return the cases and modes that finished in time."""
    if not modes:
        return set()
    start_time = time.monotonic()
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    worker_count = max(min(len(cases), count_usable_cores(), memory_bytes // WORKER_MEMORY_BYTES), 1)
    print(f"Running torch.compile in {worker_count} processes, for at most {timeout_seconds:.0f} s", flush=True)
    compiled = set()
    with multiprocessing.get_context("spawn").Pool(worker_count, _discard_stderr) as pool:
        jobs = {
            (case, mode): pool.apply_async(_fill_compile_cache, (case, device, mode))
            for mode in modes
            for case in cases
        }
        for (case, mode), job in jobs.items():
            try:
                job.get(max(start_time + timeout_seconds - time.monotonic(), 0))
                compiled.add((case, mode))
            except Exception as error:  # a failed baseline is reported, and the others are still timed
                print(f"Skipped torch.compile ({mode}) at {case}: {error!r:.200}")
    print(f"Compiled {len(compiled)} of {len(jobs)} in {time.monotonic() - start_time:.0f} s", flush=True)
    return compiled
