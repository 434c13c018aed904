"""The device of the Triton tests: the GPU if there is one, and otherwise the CPU under Triton's interpreter.

Import this before the kernel, because `triton.jit` reads TRITON_INTERPRET when it decorates a function.
"""

import os
from importlib.util import find_spec

import pytest

torch = pytest.importorskip("torch")
if find_spec("triton") is None:
    pytest.skip("could not import 'triton'", allow_module_level=True)

ON_GPU = torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 0)
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
os.environ["TRITON_INTERPRET"] = "0" if ON_GPU else "1"

requires_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a CUDA GPU, Ampere or newer")


def compute_relative_error(actual, expected):
    """Return the relative L2 error. It is NaN, which fails every comparison, if `actual` contains NaN."""
    return float((actual.cpu().double() - expected).norm() / expected.norm())


def randomize_parameters(module):
    """Return `module` in evaluation mode, with non-identity batch norms and variance-preserving random weights."""
    for submodule in module.modules():
        if isinstance(submodule, torch.nn.Conv2d):
            torch.nn.init.normal_(submodule.weight, std=(1.5 / submodule.weight[0].numel()) ** 0.5)
            if submodule.bias is not None:
                torch.nn.init.normal_(submodule.bias, std=0.2)
        elif isinstance(submodule, torch.nn.BatchNorm2d):
            for tensor in (submodule.weight, submodule.running_var):
                torch.nn.init.uniform_(tensor, 0.7, 1.3)
            for tensor in (submodule.bias, submodule.running_mean):
                torch.nn.init.normal_(tensor, std=0.2)
    return module.eval().requires_grad_(False)
