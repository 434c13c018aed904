"""The generated code of every tile, and of every launch of nano and of MDC, for Orin and Hopper. It needs no GPU."""

import json
import os
import subprocess
import sys

import pytest

from edgeheads.kernels.conv_tiles import HOPPER_TILE_RULES, ORIN_TILE_RULES
from tests.kernels import triton_device  # noqa: F401 - skips without triton


@pytest.mark.parametrize(
    ("capability", "rules", "instruction", "max_shared_bytes"),
    [(87, ORIN_TILE_RULES, "mma.sync", 48 * 1024), (90, HOPPER_TILE_RULES, "wgmma.mma_async", 227 * 1024)],
    ids=["sm_87", "sm_90"],
)
def test_kernels_use_tensor_cores_without_spills_within_shared_memory(capability, rules, instruction, max_shared_bytes):
    command = [sys.executable, "-m", "tests.kernels.compile_tiles", str(capability)]
    result = subprocess.run(command, env={**os.environ, "TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    kernels = [json.loads(line) for line in result.stdout.splitlines()]
    assert {tuple(kernel["tile"]) for kernel in kernels} == {rule.tile for rule in rules}
    for kernel in kernels:
        assert kernel["target"].startswith(f"sm_{capability}"), kernel
        assert kernel["matrix_instructions"] == [instruction], kernel
        assert kernel["local_bytes"] == [0, 0, 0], kernel
        assert 0 < kernel["shared_bytes"] <= max_shared_bytes, kernel
        assert 16 in kernel["copy_bytes"] or kernel["iteration_count"] == 1, kernel
