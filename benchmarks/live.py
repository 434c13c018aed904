"""Long-running benchmarks: the age (end-to-end latency) of a camera's frames, and memory growth over 100,000 frames.

    python benchmarks/live.py [--only age memory] [--seconds 600] [--frames 100000]

Both use the sample clip. The camera is ffmpeg publishing to mediamtx on loopback, so both programs must be on PATH.
The memory benchmark writes about 600 MB to the temporary directory.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from edgeheads import Detector
from edgeheads.service import Service, make_config
from support.mot_clips import decode_video
from support.reporting import describe_hardware, print_table

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))
from tests.support.servers import Mediamtx, find_program  # noqa: E402

CLIP_PATH = ROOT / "samples/pedestrians.mp4"
FPS, WIDTH, HEIGHT = 30, 640, 480
# Each frame shows its index in binary, as a row of black and white squares that survives compression.
INDEX_BIT_COUNT, INDEX_CELL_SIZE = 20, 32
CONSUMER_DELAY_SECONDS = 0.1  # simulated application work per frame, which makes the loop slower than the camera
BASELINE_SECONDS = 10


def draw_frame_index(image: np.ndarray, index: int) -> None:
    image[:INDEX_CELL_SIZE] = np.repeat(255 * (index >> np.arange(INDEX_BIT_COUNT) & 1), INDEX_CELL_SIZE)[:, None]


def read_frame_index(image: np.ndarray) -> int:
    bits = image[INDEX_CELL_SIZE // 2, INDEX_CELL_SIZE // 2 :: INDEX_CELL_SIZE, 1] > 127
    return int(bits @ (1 << np.arange(INDEX_BIT_COUNT)))


def simulate_camera(encoder_input: BinaryIO, capture_times: list[float], stop_event: threading.Event) -> None:
    """Write indexed frames to the encoder in real time, and append the time of each to `capture_times`."""
    images = [cv2.resize(image, (WIDTH, HEIGHT)) for image in decode_video(CLIP_PATH)[0]]
    start_time = time.monotonic()
    while not stop_event.wait(start_time + len(capture_times) / FPS - time.monotonic()):
        image = images[len(capture_times) % len(images)]
        draw_frame_index(image, len(capture_times))
        capture_times.append(time.monotonic())
        encoder_input.write(image.data)
        encoder_input.flush()


def measure_transport_latencies(url: str, capture_times: list[float]) -> list[float]:
    """Return the frame ages in a loop that only decodes, excluding the frames that were buffered while it opened."""
    capture, ages = cv2.VideoCapture(url, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]), []
    warm_up_frame_count = 3 * FPS
    for _ in range(warm_up_frame_count + BASELINE_SECONDS * FPS):
        index = read_frame_index(capture.read()[1])
        ages.append(time.monotonic() - capture_times[index])
    capture.release()
    return ages[warm_up_frame_count:]


def measure_stream_ages(url: str, capture_times: list[float], seconds: float) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the age at delivery and the processing time of each frame, in seconds, and the dropped frame count."""
    warm_up_seconds = 2  # excludes the frames that were buffered while the stream opened
    ages, processing_times, request_time = [], [], 0.0
    with Detector(backend="cpu", threads=1).stream(url) as stream:
        for frame in stream:
            if frame.time > warm_up_seconds:
                ages.append(time.monotonic() - capture_times[read_frame_index(frame.image)])
                processing_times.append(time.monotonic() - request_time)
            if frame.time > warm_up_seconds + seconds:
                break
            time.sleep(CONSUMER_DELAY_SECONDS)
            request_time = time.monotonic()
    return np.array(ages), np.array(processing_times), stream.dropped


def benchmark_age(work_directory: Path, seconds: float) -> None:
    input_options = f"-f rawvideo -pix_fmt bgr24 -s {WIDTH}x{HEIGHT} -r {FPS} -probesize 32 -i -"
    encoder_options = f"-c:v libx264 -preset ultrafast -tune zerolatency -threads 1 -g {FPS} -pix_fmt yuv420p"
    capture_times: list[float] = []
    stop_event = threading.Event()
    with Mediamtx(work_directory) as server:
        publisher = server.start_publisher(
            [*input_options.split(), *encoder_options.split()], stdin=subprocess.PIPE, wait=False
        )
        camera_thread = threading.Thread(
            target=simulate_camera, args=(publisher.process.stdin, capture_times, stop_event), daemon=True
        )
        camera_thread.start()
        time.sleep(3)
        transport_latency = float(np.median(measure_transport_latencies(server.get_url(), capture_times)))
        ages, processing_times, dropped_count = measure_stream_ages(server.get_url(), capture_times, seconds)
        stop_event.set()
        camera_thread.join()
    processing_time = float(np.median(processing_times))
    age_bound = transport_latency + processing_time + 2 / FPS
    first_tenth, *_, last_tenth = np.array_split(ages, 10)
    durations = {
        "Transport latency, median": transport_latency,
        "Detection and tracking, median": processing_time,
        "Bound: their sum plus two frame intervals": age_bound,
        "Age, median": np.median(ages),
        "Age, 99th percentile": np.quantile(ages, 0.99),
        "Age, median of the first tenth": np.median(first_tenth),
        "Age, median of the last tenth": np.median(last_tenth),
    }
    rows = [[name, f"{1000 * duration:.1f} ms"] for name, duration in durations.items()]
    rows.append(["Frames within the bound", f"{np.mean(ages <= age_bound):.2%} of {len(ages)}"])
    rows.append(["Frames dropped", dropped_count])
    title = f"{seconds:g} s of {WIDTH}x{HEIGHT} H.264 at {FPS} fps, RTSP, {CONSUMER_DELAY_SECONDS} s per iteration"
    print_table(title, ["Measurement", "Value"], rows)


def get_anonymous_rss_megabytes() -> float:
    """Return the resident set size without file-backed pages, whose eviction by the kernel could hide a leak."""
    _, resident_pages, file_backed_pages, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident_pages - file_backed_pages) * os.sysconf("SC_PAGE_SIZE") / 1e6


def benchmark_memory(work_directory: Path, frame_count: int) -> None:
    """Measure the complete service: decoding, detection, tracking, a line, a zone and JSON Lines output."""
    loop_count = str(int(frame_count // cv2.VideoCapture(str(CLIP_PATH)).get(cv2.CAP_PROP_FRAME_COUNT)))
    video_path = work_directory / "looped.mkv"
    ffmpeg_options = ["-v", "error", "-stream_loop", loop_count, "-i", CLIP_PATH, "-c", "copy", video_path]
    subprocess.run([find_program("ffmpeg"), *ffmpeg_options], check=True)
    camera_config = {
        "source": video_path,
        "outputs": [work_directory / "out.jsonl"],
        "lines": [{"points": [(0.5, 0), (0.5, 1)]}],
        "zones": [{"points": [(0, 0), (1, 0), (1, 1)]}],
    }
    service = Service(make_config({"cameras": [camera_config]}))
    [camera] = service.cameras
    samples: list[tuple[int, float]] = []
    service.run(lambda: samples.append((camera.snapshot.frame_count, get_anonymous_rss_megabytes())))
    frame_counts, megabytes = np.array(samples[:-1]).T
    deciles = np.minimum(frame_counts * 10 // camera.snapshot.frame_count, 9)
    masks = [deciles == decile for decile in range(1, 10)]
    medians = [(int(frame_counts[mask].max()), float(np.median(megabytes[mask]))) for mask in masks]
    rows = [[f"{count:,}", f"{median:.1f}", f"{median / medians[0][1] - 1:+.2%}"] for count, median in medians]
    print_table("Anonymous resident memory, after a tenth of the frames as warm-up", ["Frames", "MB", "Growth"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=["age", "memory"], default=["age", "memory"])
    parser.add_argument("--seconds", type=float, default=600, help="duration of the age benchmark")
    parser.add_argument("--frames", type=int, default=100_000, help="frame count of the memory benchmark")
    options = parser.parse_args()
    if not (find_program("ffmpeg") and (find_program("mediamtx") or "age" not in options.only)):
        parser.error("ffmpeg and mediamtx must be on PATH")
    with tempfile.TemporaryDirectory() as work_directory:
        if "memory" in options.only:  # first, so that the simulated camera's frames do not inflate the total
            benchmark_memory(Path(work_directory), options.frames)
        if "age" in options.only:
            benchmark_age(Path(work_directory), options.seconds)
    print(describe_hardware("onnxruntime", "numba"))


if __name__ == "__main__":
    main()
