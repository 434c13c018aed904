"""Find the fastest tiles of the MDC kernel on this GPU, for the tables in kernels/conv_tiles.py.

    python benchmarks/gpu_tune.py --out tuning

Worker processes compile the candidates. Each is then checked and timed as part of the whole block: first the tiles of
the 1x1, then those of the 3x3s. Every measurement is appended to tuning/tiles.jsonl immediately.
"""

from __future__ import annotations

import argparse
import itertools
import json
import multiprocessing
import random
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TextIO

import torch
import triton

sys.path.insert(1, str(Path(__file__).parents[1]))  # edgeheads need not be installed

from edgeheads.kernels.conv import WARP_SIZE, KernelConfig, compile_kernel, get_device_spec
from edgeheads.kernels.conv_tiles import DeviceSpec, GemmShape, Tile, select_tile
from edgeheads.kernels.mdc import BRANCH_COUNT, FusedMDC
from support import gpu_cases
from support.gpu_cases import Case
from support.gpu_timing import describe_gpu, time_in_graph

COMPILE_TIME_FRACTION = 0.45  # of --seconds
ACCUMULATORS_PER_THREAD = range(4, 129)  # fewer leave threads idle, and more spill registers
TOP_TILE_COUNT = 3  # of each launch, whose combinations are timed again

TilePair = tuple[Tile, ...]  # of the 1x1 and of the 3x3s


def get_gemm_shapes(case: Case) -> tuple[GemmShape, GemmShape]:
    """Return the GEMM shapes of the 1x1 and of the 3x3s."""
    m, n = case.pixel_count, case.branch_channels
    return GemmShape(m, n, case.in_channels, 1), GemmShape(m, n, 9 * n, BRANCH_COUNT)


def create_kernel_config(case: Case, gemm: GemmShape, tile: Tile) -> KernelConfig:
    """Return the configuration that `FusedMDC` compiles for one of `get_gemm_shapes(case)`."""
    channels, pitch, negative_slope = case.branch_channels, 4 * case.branch_channels, case.negative_slope
    if gemm.branch_count == 1:
        return KernelConfig(
            case.in_channels, channels, 1, 1, 1, negative_slope, case.in_channels, 0, pitch, False, tile
        )
    return KernelConfig(channels, channels, BRANCH_COUNT, 9, 1, negative_slope, pitch, 0, pitch, True, tile)


def generate_candidates(gemm: GemmShape, device: DeviceSpec, max_shared_bytes: int) -> Iterator[Tile]:
    """Yield the tiles that fit in shared memory and occupy the device, without an excessive grid size."""
    sizes = itertools.product((32, 64, 128, 256), (16, 32, 64, 128, 256), (32, 64, 128), (2, 4, 8))
    for block_m, block_n, block_k, num_warps in sizes:
        accumulator_count = block_m * block_n // (WARP_SIZE * num_warps)
        waves = gemm.count_programs(Tile(block_m, block_n, block_k, num_warps, 1)) / device.sm_count
        is_too_small = waves > 4 and (block_m < 64 or block_n < min(gemm.n, 128) or accumulator_count < 16)
        if block_n > gemm.n or block_k >= 2 * gemm.k or accumulator_count not in ACCUMULATORS_PER_THREAD:
            continue
        if waves < 0.2 or is_too_small or (num_warps == 2 and block_m * block_n > 2048):
            continue
        for num_stages in sorted({min(count, -(-gemm.k // block_k) + 1) for count in (3, 4, 6)}):
            if 2 * (block_m + block_n) * block_k * num_stages <= max_shared_bytes:
                yield Tile(block_m, block_n, block_k, num_warps, num_stages)


def _fill_kernel_cache(config: KernelConfig, capability: int) -> None:
    compile_kernel(config, capability)  # the result cannot be pickled


class CaseTuner:
    """Checks and times tile pairs on the tensors of one case. Times are in microseconds."""

    def __init__(self, case: Case, log_file: TextIO) -> None:
        self.case, self.log_file = case, log_file
        self.x, self.weights, self.biases = case.create_tensors(torch.device("cuda"))
        self.expected = gpu_cases.run_reference_mdc(self.x, self.weights, self.biases, case.negative_slope)
        self.out = gpu_cases.create_nan_output(self.expected)
        self.call_count = 30 if case.batch_size == 1 else 5

    def write_record(self, **fields: object) -> None:
        print(json.dumps({"case": str(self.case), **fields}), file=self.log_file, flush=True)

    def time_cudnn(self) -> float:
        blocks = gpu_cases.create_cudnn_blocks(self.weights, self.biases, self.case.negative_slope)
        times = {name: time_in_graph(partial(block, self.x), self.call_count, 7) for name, block in blocks.items()}
        self.write_record(**times)
        return min(times.values())

    def time_tiles(self, tiles: TilePair, step: str, repeat_count: int = 3) -> float:
        """Return the time of the block, or infinity if it raises or fails the parity check."""
        try:
            block = FusedMDC(
                self.weights, self.biases, self.case.negative_slope, lambda _, gemm: tiles[gemm.branch_count > 1]
            )
            gpu_cases.check_parity("the kernel", block(self.x, self.out.fill_(torch.nan)), self.expected)
            microseconds = time_in_graph(partial(block, self.x, self.out), self.call_count, repeat_count)
        except Exception as error:  # one failed candidate must not end the sweep
            self.write_record(step=step, plan=tiles, error=repr(error)[:300])
            return float("inf")
        self.write_record(step=step, plan=tiles, microseconds=microseconds)
        return microseconds

    def find_best_tiles(
        self, default_tiles: TilePair, candidates: list[list[Tile]], deadline: float
    ) -> tuple[float, TilePair]:
        """Return the best time and pair, by coordinate descent: each launch is swept with the other one fixed."""
        tiles, top_tiles = list(default_tiles), []
        for index, step in enumerate(("reduce", "dilate")):
            step_deadline = deadline if index else (time.monotonic() + deadline) / 2
            times = {}
            for tile in dict.fromkeys([default_tiles[index], *candidates[index]]):
                tiles[index] = tile
                times[tile] = self.time_tiles(tuple(tiles), step)
                if time.monotonic() > step_deadline:
                    break
            top_tiles.append(sorted(times, key=times.__getitem__)[:TOP_TILE_COUNT])
            tiles[index] = top_tiles[-1][0]
        return min((self.time_tiles(pair, "final", 9), pair) for pair in itertools.product(*top_tiles))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the output directory")
    parser.add_argument("--seconds", type=float, default=240, help="the time budget; later candidates are skipped")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16], help="batch sizes")
    arguments = parser.parse_args()
    start_time = time.monotonic()
    arguments.out.mkdir(parents=True, exist_ok=True)
    cases = gpu_cases.list_model_cases(arguments.batches)

    # Forked before CUDA initializes, so that the workers need neither a context nor their own import of torch.
    pool = multiprocessing.get_context("fork").Pool(max(multiprocessing.cpu_count() - 1, 1))
    with pool, (arguments.out / "tiles.jsonl").open("w") as log_file:
        if not torch.cuda.is_available():
            sys.exit("tuning needs a CUDA GPU")
        device = get_device_spec(torch.device("cuda"))
        max_shared_bytes = triton.runtime.driver.active.utils.get_device_properties(0)["max_shared_mem"]
        default_tiles = {case: tuple(select_tile(device, gemm) for gemm in get_gemm_shapes(case)) for case in cases}
        configs = {
            (case, gemm): [
                create_kernel_config(case, gemm, tile) for tile in generate_candidates(gemm, device, max_shared_bytes)
            ]
            for case in cases
            for gemm in get_gemm_shapes(case)
        }
        # Shuffled, so that a timeout leaves a uniform sample of the candidates.
        queue = sorted(set(itertools.chain(*configs.values())))
        random.Random(0).shuffle(queue)
        jobs = {config: pool.apply_async(_fill_kernel_cache, (config, device.capability)) for config in queue}

        print(describe_gpu(), flush=True)
        tuners = {case: CaseTuner(case, log_file) for case in cases}
        cudnn_times = {case: tuner.time_cudnn() for case, tuner in tuners.items()}
        default_times = {case: tuner.time_tiles(default_tiles[case], "shipped", 9) for case, tuner in tuners.items()}
        for job in jobs.values():
            job.wait(max(start_time + COMPILE_TIME_FRACTION * arguments.seconds - time.monotonic(), 0))
        compiled = [config for config, job in jobs.items() if job.ready() and job.successful()]
        pool.terminate()
        print(f"compiled {len(compiled)} of {len(jobs)} candidates in {time.monotonic() - start_time:.0f} s")

        print(f"{'microseconds':32}{'cuDNN':>8}{'default':>8}{'best':>8}  best tiles of the 1x1 and the 3x3s")
        for index, (case, tuner) in enumerate(tuners.items()):
            candidates = [
                [config.tile for config in compiled if config in configs[case, gemm]] for gemm in get_gemm_shapes(case)
            ]
            now = time.monotonic()
            deadline = now + (start_time + arguments.seconds - now) / (len(cases) - index)
            best_time, best_tiles = tuner.find_best_tiles(default_tiles[case], candidates, deadline)
            row = f"{case!s:32}{cudnn_times[case]:8.2f}{default_times[case]:8.2f}{best_time:8.2f}"
            print(f"{row}  {tuple(best_tiles[0])} {tuple(best_tiles[1])}", flush=True)
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
