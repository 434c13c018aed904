"""Compile the Triton kernel for the compute capability given, and print one JSON line per configuration.

A script, because Triton compiles only in a process that has its interpreter off. It runs nano, and every model's MDC
blocks, on meta tensors to record their configurations on that device, then adds the device's other tiles.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch
from triton.backends.nvidia.compiler import get_ptxas

from edgeheads.backends.triton_modules import convert_to_triton
from edgeheads.kernels import conv
from edgeheads.kernels.conv_tiles import H100, HOPPER_TILE_RULES, ORIN, ORIN_TILE_RULES
from edgeheads.kernels.mdc import FusedMDC
from edgeheads.model.architecture import ARCHITECTURES
from edgeheads.model.artifacts import BUNDLED_MODELS, resolve_model_directory
from edgeheads.model.manifest import Manifest
from edgeheads.model.network import Network
from edgeheads.model.priors import compute_widescreen_shape

INPUT_SHAPES = {
    **{name: compute_widescreen_shape(Manifest.load(resolve_model_directory(name)).size) for name in BUNDLED_MODELS},
    "paper": (416, 416),
}


def collect_kernel_configs(device, rules):
    with (
        torch.device("meta"),
        mock.patch.object(conv, "get_device_spec", return_value=device),
        mock.patch.object(conv, "_load_kernel") as load_kernel,
    ):
        for name, (height, width) in INPUT_SHAPES.items():
            if name == "nano":
                pixels = torch.empty(1, height, width, 3, dtype=torch.uint8)
                convert_to_triton(Network(ARCHITECTURES[name]), pixels.device)(pixels)
            for level in ARCHITECTURES[name].levels[:-1]:
                channels, in_channels = level.width, level.tap + level.up
                weights = [torch.empty(channels, in_channels, 1, 1), *[torch.empty(channels, channels, 3, 3)] * 3]
                block = FusedMDC(weights, [torch.empty(channels)] * 4, 0.1 * (name == "paper"))
                for batch_size in (1, 16):
                    block(torch.empty(batch_size, in_channels, height // level.stride, width // level.stride).half())
    configs = dict.fromkeys(call.args[0] for call in load_kernel.call_args_list)
    dilated = next(config for config in configs if config.branch_count > 1)
    unused_tiles = {rule.tile for rule in rules} - {config.tile for config in configs}
    return [*configs, *(dilated._replace(tile=tile) for tile in unused_tiles)]


def inspect_kernel(config, capability):
    kernel = conv.compile_kernel(config, capability)
    ptx = kernel.asm["ptx"]
    target = re.search(r"^\.target (\w+)", ptx, re.MULTILINE)[1]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "kernel.ptx").write_text(ptx)
        command = [get_ptxas(capability).path, "-v", f"--gpu-name={target}", "kernel.ptx"]
        report = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stderr
    return {
        "config": config,
        "tile": config.tile,
        "iteration_count": config.iteration_count,
        "target": target,
        "shared_bytes": kernel.metadata.shared,
        "local_bytes": [int(count) for count in re.findall(r"(\d+) bytes (?:stack frame|spill)", report)],
        "matrix_instructions": sorted(set(re.findall(r"\b(wgmma\.mma_async|mma\.sync)\S*\.f32\.f16\.f16", ptx))),
        "copy_bytes": sorted({int(size, 0) for size in re.findall(r"cp\.async\.c[ag].*\], (\w+)", ptx)}),
    }


if __name__ == "__main__":
    device, rules = {"87": (ORIN, ORIN_TILE_RULES), "90": (H100, HOPPER_TILE_RULES)}[sys.argv[1]]
    for config in collect_kernel_configs(device, rules):
        print(json.dumps(inspect_kernel(config, device.capability)))
