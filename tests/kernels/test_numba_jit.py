import os
import shutil
import subprocess
import sys
from pathlib import Path

from edgeheads.kernels import image_ops, nearest_neighbors, optical_flow, patches

COLD_START_SCRIPT = """
import sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import edgeheads
edgeheads.__path__.insert(0, sys.argv[1])
from edgeheads.kernels import image_ops, nearest_neighbors, optical_flow, patches
from edgeheads.temporal import TemporalConsistency, warm_up
assert optical_flow.__file__.startswith(sys.argv[1])
with ThreadPoolExecutor(8) as pool:
    list(pool.map(lambda _: warm_up(), range(8)))
tracker, frame = TemporalConsistency(), np.zeros((90, 120, 3), np.uint8)
read_only_frame = np.frombuffer(frame.tobytes(), np.uint8).reshape(frame.shape)
for index, image in enumerate([frame, read_only_frame, frame[:, ::-1], frame[..., 0]]):
    tracker.update(image, edgeheads.Detections([[9, 9, 30, 30], [50, 50, 70, 70]], [1, 1]), index / 10)
edgeheads.optical_flow(frame, frame)
modules = (image_ops, nearest_neighbors, optical_flow, patches)
kernels = [value for module in modules for value in vars(module).values() if hasattr(value, "py_func")]
assert all(len(kernel.signatures) == 1 for kernel in kernels), "a kernel was compiled after warm_up"
cache_hit_counts = {sum(kernel.stats.cache_hits.values()) for kernel in kernels}
print(cache_hit_counts, optical_flow._relax_system.stats.cache_path is not None)
"""


def run_cold_start(package_directory, home_directory):
    """Return the kernels' cache hit counts, and whether they have a cache directory, as printed by a new process."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
    environment["HOME"] = str(home_directory)
    command = [sys.executable, "-c", COLD_START_SCRIPT, str(package_directory)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0 and not process.stderr, process.stderr
    return process.stdout.strip()


def test_every_kernel_releases_gil():
    modules = (image_ops, nearest_neighbors, optical_flow, patches)
    kernels = [value for module in modules for value in vars(module).values() if hasattr(value, "py_func")]
    assert kernels and all(kernel.targetoptions["nogil"] for kernel in kernels)


def test_kernels_compile_once_from_eight_threads_with_or_without_cache_directory(tmp_path):
    kernel_directory = tmp_path / "kernels"
    shutil.copytree(Path(optical_flow.__file__).parent, kernel_directory, ignore=shutil.ignore_patterns("__py*"))
    # A file at the cache directory's path blocks root too, which permissions would not.
    (kernel_directory / "__pycache__").touch()
    assert run_cold_start(tmp_path, os.devnull) == "{0} False"
    assert run_cold_start(tmp_path, tmp_path) == "{0} True"
    assert run_cold_start(tmp_path, tmp_path) == "{1} True"
