"""The latency of every public interface on small and large inputs, against a lower bound or a baseline.

python benchmarks/interfaces.py DATA [--quick] [--only calls drawing ...] [--model nano]

DATA is the directory of image datasets; the images come from its val splits. A full run takes about five minutes
on two idle cores. --quick uses a tenth of the files and half of the frames.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from timeit import timeit

import cv2
import numpy as np

from edgeheads import Detections, Detector
from edgeheads.imaging import ImageArray, read_image
from edgeheads.labels import Sample, load_labels
from edgeheads.labels.writers import write_coco, write_yolo
from support.reporting import describe_hardware, print_table
from support.timing import time_interleaved

CLIP = Path(__file__).parents[1] / "samples/pedestrians.mp4"
THUMBNAIL, HD, UHD, UHD_8K = (160, 90), (1280, 720), (3840, 2160), (7680, 4320)
# The peak RSS comes from /proc, because getrusage would report that of the parent.
COMMAND_PROGRAM = """
import sys
from edgeheads.__main__ import run
status = run()
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")), file=sys.stderr)
sys.exit(status)
"""


@dataclass(frozen=True)
class Row:
    operation: str
    milliseconds: float
    baseline: str = ""
    baseline_milliseconds: float = 0
    note: str = ""

    def format_cells(self) -> list[str]:
        baseline_ms = self.baseline_milliseconds
        compared = (
            [f"{self.baseline}: {format_duration(baseline_ms)}", f"{self.milliseconds / baseline_ms:.2f}"]
            if baseline_ms
            else ["", ""]
        )
        return [self.operation, format_duration(self.milliseconds), *compared, self.note]


def format_duration(milliseconds: float) -> str:
    return f"{milliseconds:.3g} ms" if milliseconds < 999 else f"{milliseconds / 1000:.3g} s"


class Suite:
    """For each name in `SECTIONS`, the method `benchmark_NAME` yields table rows."""

    def __init__(self, data: Path, model: str, quick: bool, temporary_directory: Path) -> None:
        self.data, self.model, self.temporary_directory = data, model, temporary_directory
        self.rounds = 6 if quick else 20
        self.max_file_count = 1_000 if quick else 10_000
        self.clip_repeats = 1 if quick else 2
        self.classrooms = sorted(load_labels(data / "scut-a", "val"), key=lambda sample: abs(len(sample.boxes) - 30))

    def create_mosaic(self, size: tuple[int, int], grid_size: int = 1, crowded: bool = False) -> ImageArray:
        """Tile `grid_size` squared classroom images with about 30 heads each, or the most crowded ones."""
        cell = (size[0] // grid_size, size[1] // grid_size)
        classrooms = sorted(self.classrooms, key=lambda sample: -len(sample.boxes)) if crowded else self.classrooms
        cells = [cv2.resize(read_image(sample.path), cell) for sample in classrooms[: grid_size**2]]
        return np.vstack([np.hstack(cells[row * grid_size : (row + 1) * grid_size]) for row in range(grid_size)])

    def time_command(self, *arguments: object, **variables: str) -> tuple[float, str]:
        """Run the command in a new process, and return its milliseconds and its formatted peak RSS."""
        program = [sys.executable, "-c", COMMAND_PROGRAM, *map(str, arguments)]
        start = time.perf_counter()
        result = subprocess.run(program, env=os.environ | variables, capture_output=True, text=True)
        milliseconds = (time.perf_counter() - start) * 1000
        if result.returncode:
            raise SystemExit(f"edgeheads {arguments[0]} failed: {result.stderr}")
        return milliseconds, f"{int(result.stderr.split()[-1]) * 1024 / 1e6:.0f} MB"

    def benchmark_calls(self) -> Iterator[Row]:
        detector = Detector(self.model, "cpu", threads=1)
        empty = cv2.resize(read_image(load_labels(self.data / "empty", "val")[0].path), HD)
        for name, image, conf in (
            ("160x90", self.create_mosaic(THUMBNAIL), None),
            ("720p, no people", empty, None),
            ("720p", self.create_mosaic(HD), None),
            ("720p, conf 0.01", self.create_mosaic(HD), 0.01),
            ("1080p", self.create_mosaic((1920, 1080)), None),
            ("4K, tiled", self.create_mosaic(UHD, 3), None),
            ("8K, tiled", self.create_mosaic(UHD_8K), None),
            ("8K, tiled, a crowd", self.create_mosaic(UHD_8K, 7, crowded=True), None),
        ):
            times = []
            for _ in range(self.rounds * 3 if image.shape[0] <= 1080 else max(self.rounds // 4, 3)):
                before, start = detector.predictor.latencies, time.perf_counter()
                heads = detector(image, conf=conf)
                seconds = time.perf_counter() - start
                times.append((seconds * 1000, (detector.predictor.latencies - before).inference_seconds * 1000))
            total_ms, network_ms = np.median(times, 0)
            note = (
                f"{len(heads)} heads; {median(1 - network / total for total, network in times):.0%} outside the network"
            )
            yield Row(f"detector(array), {name}", total_ms, "network", network_ms, note)

    def benchmark_reading(self) -> Iterator[Row]:
        for suffix, size in ((".jpg", HD), (".png", HD), (".webp", HD), (".jpg", UHD)):
            path = str(self.temporary_directory / f"read{suffix}")
            cv2.imwrite(path, self.create_mosaic(size), [cv2.IMWRITE_WEBP_QUALITY, 80] * (suffix == ".webp"))
            milliseconds, baseline_ms = self.time_pair(partial(read_image, path), partial(cv2.imread, path))
            yield Row(f"read a {size[1]}p {suffix}", milliseconds, "cv2.imread", baseline_ms)

    def time_pair(self, function: Callable[[], object], baseline: Callable[[], object]) -> list[float]:
        return [
            timing.median
            for timing in time_interleaved({"edgeheads": function, "baseline": baseline}, self.rounds).values()
        ]

    def benchmark_drawing(self) -> Iterator[Row]:
        generator = np.random.default_rng(0)
        for size, count in ((HD, 0), (HD, 30), (UHD, 300), (UHD, 3000)):
            image, sides = self.create_mosaic(size), generator.uniform(12, 60, (count, 1))
            corners = generator.uniform(0, 1, (count, 2)) * (np.array(size) - sides)
            heads = Detections(np.hstack([corners, corners + sides]), generator.uniform(0.3, 1, count))
            for name, function, (baseline_name, baseline) in zip(
                ("plot", "blur"), (heads.plot, heads.blur), create_drawing_baselines(heads), strict=True
            ):
                times = self.time_pair(partial(function, image), partial(baseline, image))
                yield Row(f"{name}, {size[1]}p, {count} heads", times[0], baseline_name, times[1])

    def write_images(self, count: int, size: tuple[int, int]) -> Path:
        """Write a new directory of `count` JPEG files, which repeat 20 classroom images."""
        directory = Path(tempfile.mkdtemp(dir=self.temporary_directory))
        for index in range(count):
            if index < 20:
                cv2.imwrite(str(directory / f"{index}.jpg"), cv2.resize(read_image(self.classrooms[index].path), size))
            else:
                os.link(directory / f"{index % 20}.jpg", directory / f"{index}.jpg")
        return directory

    def benchmark_files(self) -> Iterator[Row]:
        detect, single_image = (
            partial(self.time_command, "detect", "--model", self.model, "--format", "jsonl"),
            self.write_images(1, HD),
        )
        milliseconds, memory = min(detect(single_image) for _ in range(3))
        imports = [sys.executable, "-c", "import edgeheads, cv2, onnxruntime"]
        lower_bound = time_interleaved({"": partial(subprocess.run, imports, check=True)}, 3)[""].best
        yield Row("detect, 1 file, new process", milliseconds, "importing OpenCV and ONNX Runtime", lower_bound, memory)
        for operation, count, size, options in (
            ("detect", self.max_file_count // 50, HD, []),
            (
                "detect and save blurred",
                self.max_file_count // 50,
                HD,
                ["--blur", "--save", self.temporary_directory / "out"],
            ),
            ("detect", self.max_file_count // 10, THUMBNAIL, []),
            ("detect", self.max_file_count, THUMBNAIL, []),
        ):
            milliseconds, memory = detect(self.write_images(count, size), *options)
            note = f"{format_duration(milliseconds / count)} each; {memory}"
            yield Row(f"{operation}, {count} files of {size[0]}x{size[1]}", milliseconds, note=note)

    def write_label_file(self, count: int) -> tuple[Path, list[Sample]]:
        directory = Path(tempfile.mkdtemp(dir=self.temporary_directory))
        samples = []
        for index, sample in enumerate(islice(cycle(self.classrooms), count)):
            samples.append(replace(sample, path=directory / f"{index}{sample.path.suffix}"))
            samples[-1].path.symlink_to(sample.path.resolve())
        write_coco(directory / "labels.json", samples)
        return directory / "labels.json", samples

    def benchmark_labels(self) -> Iterator[Row]:
        for count in (self.max_file_count // 10, self.max_file_count):
            coco, samples = self.write_label_file(count)
            write_yolo(coco.parent / "yolo", samples)
            calls = {
                "COCO": partial(load_labels, coco),
                "YOLO": partial(load_labels, coco.parent / "yolo", "train"),
                "parse": partial(json.loads, coco.read_bytes()),
            }
            times = {name: timeit(call, "gc.enable()", number=1) * 1000 for name, call in calls.items()}
            head_note = f"{sum(len(sample.boxes) for sample in samples)} heads"
            yield Row(f"load COCO labels, {count} images", times["COCO"], "json.loads", times["parse"], head_note)
            yield Row(f"load YOLO labels, {count} images", times["YOLO"], note=head_note)
            milliseconds, memory = self.time_command("anchors", coco)
            yield Row(f"anchors, {count} images", milliseconds, note=f"{head_note}; {memory}")
        for count in (self.max_file_count // 200, self.max_file_count // 20):
            coco, _ = self.write_label_file(count)
            milliseconds, memory = self.time_command("eval", coco, "--model", self.model)
            lower_bound, _ = self.time_command("detect", coco.parent, "--model", self.model)
            yield Row(f"eval, {count} images", milliseconds, "detect", lower_bound, memory)

    def benchmark_export(self) -> Iterator[Row]:
        milliseconds, memory = self.time_command(
            "export", self.model, self.data / "scut-b", "--out", self.temporary_directory / "model"
        )
        yield Row("export, on scut-b", milliseconds, note=memory)

    def benchmark_track(self) -> Iterator[Row]:
        """Recordings replace the cameras, so each row gives the maximum throughput."""
        clips = [self.temporary_directory / f"camera{index}.mp4" for index in range(8)]
        frame_count = repeat_clip(clips[0], self.clip_repeats)
        for clip in clips[1:]:
            shutil.copy(clips[0], clip)
        cache = {
            "NUMBA_CACHE_DIR": str(self.temporary_directory / "numba"),
            "XDG_STATE_HOME": str(self.temporary_directory / "state"),
        }
        track = partial(self.time_command, "track", "--model", self.model, "--line", "0.5,0,0.5,1", **cache)
        for operation in ("first run (compiles the flow)", "warm start"):
            milliseconds, memory = track(CLIP)
            yield Row(f"track the sample clip, {operation}", milliseconds, note=memory)
        for operation, arguments, camera_count in (
            ("1 camera", clips[:1], 1),
            ("8 cameras", clips, 8),
            ("saving video", [clips[0], "--save", self.temporary_directory / "plotted.mp4"], 1),
            ("saving blurred video", [clips[0], "--blur", "--save", self.temporary_directory / "blurred.mp4"], 1),
        ):
            milliseconds, memory = track(*arguments)
            rate = f"{camera_count * frame_count / milliseconds * 1000:.0f} fps, including startup; {memory}"
            yield Row(f"track, {operation}, {camera_count * frame_count} frames", milliseconds, note=rate)


SECTIONS = ("calls", "reading", "drawing", "files", "labels", "export", "track")


def create_drawing_baselines(heads: Detections) -> list[tuple[str, Callable[[ImageArray], object]]]:
    """Return the baselines of plot and blur: supervision if it is installed, or else an image copy."""
    if not find_spec("supervision"):
        return [("a copy", np.copy)] * 2
    import supervision

    detections, labels = heads.to_supervision(), [f"{score:.2f}" for score in heads.scores]
    box, label, blur = supervision.BoxAnnotator(), supervision.LabelAnnotator(), supervision.BlurAnnotator()
    return [
        ("supervision", lambda image: label.annotate(box.annotate(image.copy(), detections), detections, labels)),
        ("supervision", lambda image: blur.annotate(image.copy(), detections)),
    ]


def repeat_clip(path: Path, repeats: int) -> int:
    """Write the sample clip `repeats` times over, and return the number of frames."""
    capture, frames = cv2.VideoCapture(str(CLIP)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, frames[0].shape[1::-1])
    for frame in frames * repeats:
        writer.write(frame)
    writer.release()
    return len(frames) * repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--model", default="nano")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    rows = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        suite = Suite(arguments.data, arguments.model, arguments.quick, Path(temporary_directory))
        for section in arguments.only:
            start = time.perf_counter()
            rows += [row.format_cells() for row in getattr(suite, f"benchmark_{section}")()]
            print(f"timed {section} in {time.perf_counter() - start:.0f} s", file=sys.stderr)
    title = f"{arguments.model}: Python calls on one thread, commands in a new process with their default threads"
    print_table(title, ["Operation", "Time", "Baseline", "Ratio", "Notes"], rows)
    print(describe_hardware("onnxruntime", "numpy", "pillow"))


if __name__ == "__main__":
    main()
